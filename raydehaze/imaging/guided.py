"""The guided filter (He, Sun and Tang, 2013), and its use to carry a correction to full size."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.picture import Levels
from raydehaze.imaging.tensors import box_mean, to_device, to_levels

_RADIUS = 2
_REGULARISER = 1e-6  # About the variance of rounding to 8 bits: edges under haze are that faint.
_BAND_PIXELS = 1 << 17  # A band's floats stay in cache, whatever the image's size.
_GPU_BAND_PIXELS = 1 << 21  # There, each band costs a wait.
_SUBSAMPLING = 4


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
    """At the image's size, with the lines enlarged bilinearly, band by band."""
    height, width = hazy.shape[:2]
    lines = torch.cat([lines[:1] + 1, lines[1:] * 255])  # So that a band is one product, in levels.
    wide = functional.interpolate(lines, (lines.shape[2], width), mode="bilinear")
    wide = wide.permute(0, 2, 3, 1).contiguous()
    last = wide.shape[1] - 1
    rows = (torch.arange(height, device=wide.device) + 0.5) * (last + 1) / height - 0.5
    clear = np.empty(hazy.shape, hazy.dtype)
    band_height = max(1, (_GPU_BAND_PIXELS if lines.is_cuda else _BAND_PIXELS) // width)
    for top in range(0, height, band_height):
        band = slice(top, top + band_height)
        position = rows[band].clamp(0, last)
        above = position.long()
        below, share = (above + 1).clamp_max(last), (position - above)[:, None, None]
        blended = torch.lerp(wide.index_select(1, above), wide.index_select(1, below), share)
        levels = to_device(hazy[band], wide.device).float()
        clear[band] = to_levels(blended[1].addcmul_(blended[0], levels), hazy)
    return clear


def corrected_whole(lines: Tensor, hazy: Tensor) -> Tensor:
    """`apply_correction` for a 1x3xHxW float tensor: in one piece, and with no rounding."""
    wide = functional.interpolate(lines, hazy.shape[2:], mode="bilinear")
    return torch.addcmul(wide[1:], wide[:1] + 1, hazy).clamp(0, 1)
