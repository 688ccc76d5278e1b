"""The guided filter (He, Sun and Tang, 2013), and its use to carry a correction to full size."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.bands import enlarged_bands, load, store
from raydehaze.imaging.picture import Levels
from raydehaze.imaging.tensors import box_mean

_RADIUS = 2
_REGULARISER = 1e-6  # About the variance of rounding to 8 bits: edges under haze are that faint.
_SUBSAMPLING = 4
_LEAST_STEPS = 4  # From one row of the lines to the next. Beyond that, an image's rows share them.


def fit_lines(guide: Tensor, values: Tensor, radius: int, regulariser: float) -> Tensor:
    """Slopes and then offsets, along the batch, that give `values` from `guide` in each window."""
    moments = torch.cat([guide, values, guide**2, guide * values])
    mean, mean_value, square, product = box_mean(moments, radius).chunk(4)
    slope = (product - mean * mean_value) / (square - mean**2 + regulariser)
    return box_mean(torch.cat([slope, mean_value - slope * mean]), radius)


def guided_filter(guide: Tensor, values: Tensor, radius: int, regulariser: float) -> Tensor:
    """The fast form (He and Sun, 2015), which fits its lines at a quarter of the size."""
    small = (functional.avg_pool2d(each, _SUBSAMPLING, ceil_mode=True) for each in (guide, values))
    lines = fit_lines(next(small), next(small), radius // _SUBSAMPLING, regulariser)
    slope, offset = functional.interpolate(lines, guide.shape[2:], mode="bilinear").chunk(2)
    return torch.addcmul(offset, slope, guide)


def fit_correction(small_hazy: Tensor, small_clear: Tensor) -> Tensor:
    """2x3xHxW: the slope and offset of `small_clear - small_hazy`.

    Removing haze is locally a gain and an offset per channel, and both vary slowly. Where the
    small image is flat the slope tends to 0, so full-size detail is kept as it is.
    """
    return fit_lines(small_hazy, small_clear - small_hazy, _RADIUS, _REGULARISER)


def apply_correction(lines: Tensor, hazy: Levels) -> Levels:
    """At the image's size, with the lines enlarged bilinearly."""
    clear, rounding = np.empty(hazy.shape, hazy.dtype), 0.5 * (hazy.dtype == np.uint8)
    maps = in_levels(lines, rounding).permute(0, 2, 3, 1)
    height, width = hazy.shape[:2]
    most = height // (_LEAST_STEPS * lines.shape[2])
    shared = next(count for count in (4, 3, 2, 1) if count <= max(1, most) and not height % count)
    given, made = (each.reshape(height // shared, shared, -1) for each in (hazy, clear))
    for band, (slope, offset) in enlarged_bands(maps, len(given), width, shared):
        levels = torch.addcmul(offset[:, None], slope[:, None], load(given[band], lines.device))
        store(levels.clamp_(0, 255), made[band])
    return clear


def in_levels(lines: Tensor, shift: float = 0) -> Tensor:
    """The lines that give the result itself from 0 to 255, so that it is one product."""
    return torch.cat([lines[:1] + 1, lines[1:] * 255 + shift])


def corrected_whole(lines: Tensor, hazy: Tensor) -> Tensor:
    """`apply_correction` for a 1x3xHxW float tensor: in one piece, and with no rounding."""
    wide = functional.interpolate(lines, hazy.shape[2:], mode="bilinear")
    return torch.addcmul(wide[1:], wide[:1] + 1, hazy).clamp(0, 1)
