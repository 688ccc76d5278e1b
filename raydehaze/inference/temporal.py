"""Dehazes a video's frames in order, and keeps the correction from jumping between them."""

import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.guided import apply_correction, fit_correction
from raydehaze.imaging.picture import Levels
from raydehaze.imaging.tensors import box_mean, quantise
from raydehaze.inference.dehazer import Dehazer

_NEW_SHARE = 0.12  # Of a still place's correction, in each frame.
_NOISE, _MOTION = 1.5 / 255, 6 / 255  # Changes between frames that count as none, and as all new.
_CUT_LIKENESS, _CUT_BRIGHTNESS = 0.6, 0.15
_THUMBNAIL = 16

Draft = tuple[Levels, Tensor, Tensor, Tensor]  # The frame, its small copy, their result, its lines.


class TemporalDehazer:
    def __init__(self, dehazer: Dehazer, steps: int | None = None, seed: int = 0) -> None:
        self._dehazer, self._steps, self._seed = dehazer, steps, seed  # One noise for all frames.
        self._last: tuple[Tensor, Tensor] | None = None  # The small frame, and its lines.
        self.cuts = 0

    def __call__(self, hazy: Levels) -> Levels:
        return self.finish(self.begin(hazy))

    @torch.inference_mode()
    def begin(self, hazy: Levels) -> Draft:
        """The costly part, which several frames can go through at once."""
        small = self._dehazer.shrink(hazy)
        clear = self._dehazer.estimate(small, self._steps, self._seed)
        return hazy, small, clear, fit_correction(small, clear)

    @torch.inference_mode()
    def finish(self, draft: Draft) -> Levels:
        """For each frame in turn."""
        hazy, small, clear, own = draft
        lines = self._follow(small, own)
        self._last = small, lines
        if small.shape[2:] != hazy.shape[:2]:
            return apply_correction(lines, hazy)
        slope, offset = (lines - own).chunk(2)  # The network's fine detail stays as it is.
        return quantise(clear + torch.addcmul(offset, slope, small), hazy)

    def _follow(self, small: Tensor, own: Tensor) -> Tensor:
        if self._last is None:
            return own
        before, lines = self._last
        if before.shape != small.shape or _is_cut(before, small):
            self.cuts += 1
            return own
        change = small - before
        change = box_mean((change - change.mean((2, 3), keepdim=True)).abs().mean(1, True), 4)
        # What moves must take its own correction at once, or the old one would trail behind it.
        share = ((change - _NOISE) / (_MOTION - _NOISE)).clamp(_NEW_SHARE, 1)
        # The overall tone is held even then: a network's is what jumps most as the view moves.
        slope, offset = (own - lines).chunk(2)
        jump = torch.addcmul(offset, slope, small).mean((2, 3), keepdim=True)
        followed = torch.lerp(lines, own, share)
        followed[1:] -= (share - _NEW_SHARE) * jump
        return followed


def _is_cut(before: Tensor, after: Tensor) -> bool:
    """By correlation, because haze leaves too little contrast for a plain difference to tell."""
    first, second = (
        functional.adaptive_avg_pool2d(f, _THUMBNAIL).flatten(2) for f in (before, after)
    )
    if (first.mean() - second.mean()).abs() > _CUT_BRIGHTNESS:
        return True
    first, second = (each - each.mean(2, keepdim=True) for each in (first, second))
    floor = (2 / 255) ** 2  # Two blank frames are alike.
    likeness = (2 * (first * second).mean() + floor) / ((first**2 + second**2).mean() + floor)
    return bool(likeness < _CUT_LIKENESS)
