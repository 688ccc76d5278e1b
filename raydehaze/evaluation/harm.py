"""Scores that show the harm that a model does, which PSNR on hazy images and FADE can hide."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raydehaze.evaluation.metrics import psnr, score
from raydehaze.imaging.files import Pixels

HARM_SCORES = ("input_psnr", "gain", "unchanged", "darkening", "clipping")
WORSE_THAN_INPUT = "worse_than_input"  # The tag on such a run, and on its model.
MOST_UNCHANGED = 50.0  # dB. No eye sees a smaller change.
_BLACK, _WHITE = 2, 253
_ROUNDING_DB = 0.01
_HAZE_FREE_DB = 40.0  # Or one pair with no haze, at 100 dB, would outweigh ten that have some.
_MOST_DARKENING, _MOST_CLIPPING = 0.6, 0.2  # Beyond these, no haze explains it.
_SAMPLED_SIDE = 1024


def unchanged(dehaze: Callable[[Pixels], Pixels], clear: Pixels) -> float:
    """The PSNR of a clear image's result against that image."""
    return min(MOST_UNCHANGED, psnr(dehaze(clear), clear) or 0)


def against_input(own: float | None, given: float | None) -> dict[str, float]:
    """From one image's PSNR, and its untouched input's."""
    if own is None or given is None:
        return {}
    return {"input_psnr": given, "gain": min(own, _HAZE_FREE_DB) - min(given, _HAZE_FREE_DB)}


def exposure_scores(output: Pixels, hazy: Pixels, clear: Pixels | None) -> dict[str, float]:
    """The share of the input's brightness that is lost, and of pixels newly black or white."""
    grid = (slice(None, None, -(-max(hazy.shape[:2]) // _SAMPLED_SIDE)),) * 2
    output, hazy = output[grid], hazy[grid]
    clipped = _is_clipped(output) & ~_is_clipped(hazy)
    if clear is not None:
        clipped &= ~_is_clipped(clear[grid])
    lost = (hazy.mean() - output.mean()) / max(hazy.mean(), 1)
    return {"darkening": float(lost), "clipping": float(clipped.mean())}


def pair_scores(output: Pixels, hazy: Pixels, clear: Pixels) -> dict[str, float]:
    """All that validation takes from one pair."""
    scores = score(output, clear) | exposure_scores(output, hazy, clear)
    return scores | against_input(scores["psnr"], psnr(hazy, clear))


def _is_clipped(pixels: Pixels) -> NDArray[np.bool_]:
    red, green, blue = pixels.transpose(2, 0, 1)
    is_black = np.maximum(np.maximum(red, green), blue) <= _BLACK
    return np.asarray(is_black | (np.minimum(np.minimum(red, green), blue) >= _WHITE))


def why_useless(scores: Mapping[str, Any]) -> str | None:
    """A diverged network may shut its gate and change nothing, which is no use either."""
    if reason := why_worse_than_input(scores):
        return f"worse than its input: {reason}"
    if scores.get("gain") == 0 and scores.get("darkening") == 0:
        return "no better than its input: it changes nothing"
    return None


def why_worse_than_input(scores: Mapping[str, Any]) -> str | None:
    """From a model's mean scores. Without clear images, only gross harm can be told."""
    own, given = scores.get("psnr"), scores.get("input_psnr")
    if own is not None and given is not None:
        is_worse = scores.get("gain", own - given) < -_ROUNDING_DB
        return f"PSNR {own:.2f} dB against the input's {given:.2f}" if is_worse else None
    if (darkening := scores.get("darkening") or 0) > _MOST_DARKENING:
        return f"it takes away {darkening:.0%} of the brightness"
    if (clipping := scores.get("clipping") or 0) > _MOST_CLIPPING:
        return f"it turns {clipping:.0%} of the pixels black or white"
    return None
