"""Carries a correction made at a small size to the full-size image."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.files import Pixels
from raydehaze.imaging.tensors import box_mean, quantise, to_tensor

_RADIUS = 2
_REGULARISER = 1e-4
_BAND_PIXELS = 1 << 18  # A band's floats stay in cache, whatever the image's size.


def carry_correction(small_hazy: Tensor, small_clear: Tensor, hazy: Pixels) -> Pixels:
    """A fast guided filter (He and Sun, 2015) on `small_clear - small_hazy`.

    Removing haze is locally a gain and an offset per channel, and both vary slowly. Where the
    small image is flat the gain tends to 1, so full-size detail is kept as it is.
    """
    correction = small_clear - small_hazy
    moments = torch.cat([small_hazy, correction, small_hazy**2, small_hazy * correction])
    mean, mean_correction, square, product = box_mean(moments, _RADIUS).split(1)
    slope = (product - mean * mean_correction) / (square - mean**2 + _REGULARISER)
    lines = box_mean(torch.cat([slope + 1, mean_correction - slope * mean]), _RADIUS)

    height, width = hazy.shape[:2]
    wide = functional.interpolate(lines, (lines.shape[2], width), mode="bilinear")
    wide = wide.permute(0, 2, 3, 1).contiguous()
    last = wide.shape[1] - 1
    rows = (torch.arange(height, device=wide.device) + 0.5) * (last + 1) / height - 0.5
    clear = np.empty(hazy.shape, np.uint8)
    band_height = max(1, _BAND_PIXELS // width)
    for top in range(0, height, band_height):
        band = slice(top, top + band_height)
        position = rows[band].clamp(0, last)
        above = position.long()
        below, share = (above + 1).clamp_max(last), (position - above)[:, None, None]
        blended = torch.lerp(wide.index_select(1, above), wide.index_select(1, below), share)
        gain, offset = blended.permute(0, 3, 1, 2).split(1)
        clear[band] = quantise(torch.addcmul(offset, gain, to_tensor(hazy[band], wide.device)))
    return clear
