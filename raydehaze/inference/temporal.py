"""Dehazes a video's frames in order, and keeps the correction from jumping between them.

A network that works on a small copy sees only key frames. Those between get a blend of their
neighbours' corrections, as long as they look like a blend of those neighbours.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.guided import apply_correction, fit_correction
from raydehaze.imaging.picture import Levels
from raydehaze.imaging.planes import Planes
from raydehaze.imaging.tensors import box_mean, quantise
from raydehaze.inference.dehazer import Dehazer

_KEY_DISTANCE, _MOST_GROUP_BYTES = 6, 128 << 20
_NEW_SHARE = 0.12  # Of a still place's correction, in each frame.
_NOISE, _MOTION = 1.5 / 255, 6 / 255  # Changes between frames that count as none, and as all new.
_BLEND_CELL, _MOST_BLEND_ERROR = 8, 6 / 255  # Over any cell of the small copy.
_CUT_LIKENESS, _CUT_BRIGHTNESS = 0.6, 0.15
_THUMBNAIL = 16

type Frame = Levels | Planes


@dataclass
class _Draft:
    hazy: Frame
    small: Tensor
    clear: Tensor | None = None  # This and the next are a key frame's.
    own_lines: Tensor | None = None

    @property
    def is_whole(self) -> bool:
        return self.small.shape[2:] == self.hazy.shape[:2]


class TemporalDehazer:
    def __init__(
        self,
        dehazer: Dehazer,
        steps: int | None = None,
        seed: int = 0,
        threads: int = 1,
        key_distance: int = _KEY_DISTANCE,
    ) -> None:
        self._dehazer, self._steps, self._seed = dehazer, steps, seed  # One noise for all frames.
        self._threads, self._key_distance = threads, key_distance
        self._last: tuple[Tensor, Tensor] | None = None  # The small key frame, and its lines.
        self.cuts = 0

    def takes_planes(self, height: int, width: int) -> bool:
        """Only if the network's copy is no finer than their colour."""
        return 2 * self._dehazer.seen(height, width)[0] <= height

    def __call__(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Each result is of its frame's kind."""
        with ThreadPoolExecutor(self._threads) as pool:
            drafts = pool.map(self._draft, self._groups(iter(frames)), buffersize=self._threads)
            smoothed = itertools.chain.from_iterable(map(self._smooth, drafts))
            yield from pool.map(self._finish, smoothed, buffersize=2 * self._threads)

    def _groups(self, frames: Iterator[Frame]) -> Iterator[tuple[Frame | None, Sequence[Frame]]]:
        """Each with the frame before it. Its own last frame is a key frame."""
        before, count = None, 1
        while group := list(itertools.islice(frames, count)):
            yield before, group
            before, size = group[-1], group[-1].shape[:2]
            room = (
                _MOST_GROUP_BYTES // (before.luma if isinstance(before, Planes) else before).nbytes
            )
            count = (
                1 if self._dehazer.seen(*size) == size else max(1, min(self._key_distance, room))
            )

    def _small(self, frame: Frame) -> Tensor:
        if isinstance(frame, Planes):
            return frame.small(self._dehazer.seen(*frame.shape), self._dehazer.compute.device)
        return self._dehazer.shrink(frame).contiguous()

    @torch.inference_mode()
    def _draft(self, group: tuple[Frame | None, Sequence[Frame]]) -> list[_Draft]:
        before, drafts = group[0], [_Draft(frame, self._small(frame)) for frame in group[1]]
        keys = [len(drafts)]
        if before is not None and len(drafts) > 1:
            smalls = [self._small(before), *(each.small for each in drafts)]
            sizes = {each.shape for each in smalls}
            cells = [functional.avg_pool2d(each, _BLEND_CELL, ceil_mode=True) for each in smalls]
            keys += _keys_between(cells, 0, len(drafts)) if len(sizes) == 1 else range(len(drafts))
        for number, draft in enumerate(drafts, 1):
            if number in keys or draft.is_whole:
                draft.clear = self._dehazer.estimate(draft.small, self._steps, self._seed)
                draft.own_lines = fit_correction(draft.small, draft.clear)
        return drafts

    @torch.inference_mode()
    def _smooth(self, drafts: list[_Draft]) -> list[tuple[_Draft, Tensor]]:
        """For each group in turn: its frames, with their lines."""
        all_lines: list[Tensor] = []
        for number, draft in enumerate(drafts):
            if draft.own_lines is not None:
                gap = number + 1 - len(all_lines)
                lines = self._follow(draft.small, draft.own_lines, gap)
                if self._last:
                    all_lines += [self._last[1].lerp(lines, n / gap) for n in range(1, gap)]
                all_lines.append(lines)
                self._last = draft.small, lines
        return list(zip(drafts, all_lines, strict=True))

    @torch.inference_mode()
    def _finish(self, smoothed: tuple[_Draft, Tensor]) -> Frame:
        draft, lines = smoothed
        if isinstance(draft.hazy, Planes):
            return draft.hazy.corrected(lines)
        if not draft.is_whole or draft.clear is None or draft.own_lines is None:
            return apply_correction(lines, draft.hazy)
        slope, offset = (lines - draft.own_lines).chunk(2)  # The network's fine detail stays.
        return quantise(draft.clear + torch.addcmul(offset, slope, draft.small), draft.hazy)

    def _follow(self, small: Tensor, own: Tensor, gap: int) -> Tensor:
        if self._last is None:
            return own
        before, lines = self._last
        if before.shape != small.shape or (gap == 1 and _is_cut(before, small)):
            self.cuts += 1
            return own
        change, least = small - before, 1 - (1 - _NEW_SHARE) ** gap
        change = box_mean((change - change.mean((2, 3), keepdim=True)).abs().mean(1, True), 4)
        # What moves must take its own correction at once, or the old one would trail behind it.
        share = ((change - _NOISE) / (_MOTION - _NOISE)).clamp(least, 1)
        # The overall tone is held even then: a network's is what jumps most as the view moves.
        slope, offset = (own - lines).chunk(2)
        jump = torch.addcmul(offset, slope, small).mean((2, 3), keepdim=True)
        followed = torch.lerp(lines, own, share)
        followed[1:] -= (share - least) * jump
        return followed


def _keys_between(cells: Sequence[Tensor], first: int, last: int) -> list[int]:
    """Which further frames must be key frames, from the means of each frame's cells."""
    if last - first < 2:
        return []
    shares = torch.linspace(0, 1, last - first + 1, device=cells[0].device)
    blends = cells[first].lerp(cells[last], shares.view(-1, 1, 1, 1))
    if (torch.cat(list(cells[first : last + 1])) - blends).abs().max() <= _MOST_BLEND_ERROR:
        return []
    middle = (first + last) // 2
    return [*_keys_between(cells, first, middle), middle, *_keys_between(cells, middle, last)]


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
