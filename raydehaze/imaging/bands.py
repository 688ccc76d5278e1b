"""Enlarges smooth maps band by band, so that a band's floats stay in cache at any image size."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.picture import Levels
from raydehaze.imaging.tensors import shared

_CPU_BAND, _GPU_BAND = (1 << 18, 64), (1 << 23, 1024)  # Most values of one map, and most rows.


def enlarged_bands(
    maps: Tensor, height: int, width: int, uses: int = 1
) -> Iterator[tuple[slice, Tensor]]:
    """NxHxWxC, bilinearly. Each band is N x rows x (width C), and the next one overwrites it.

    Each of its rows serves `uses` rows of an image.
    """
    count, rows, columns, channels = maps.shape
    # Interpolation is vectorised over channels only, so all else goes there.
    across = maps.permute(2, 3, 0, 1).reshape(1, 1, columns, -1).contiguous().permute(0, 3, 1, 2)
    across = functional.interpolate(across, (1, width), mode="bilinear").permute(0, 2, 3, 1)
    wide = across.reshape(width * channels, -1).T.contiguous().view(count, rows, -1)

    most_values, most_rows = _CPU_BAND if maps.is_cpu else _GPU_BAND
    step = max(1, min(most_rows, most_values // (width * channels * uses)))
    centres = (torch.arange(height, dtype=torch.float64) + 0.5) * rows / height - 0.5
    place = centres.clamp(0, rows - 1).float()  # Of each row, among the small ones.
    firsts, lasts = place[::step].floor(), place[step - 1 :: step].ceil().long().tolist()
    place = (place - firsts.repeat_interleave(step)[:height]).to(maps.device)
    reach = torch.arange(step * rows // height + 3, device=maps.device)
    weights = (1 - (place[:, None] - reach).abs()).clamp_min_(0)
    band = wide.new_empty(count, step, width * channels)
    tops = range(0, height, step)
    for top, first, last in zip(tops, firsts.long().tolist(), [*lasts, rows - 1], strict=False):
        shares = weights[top : top + step, : last + 1 - first]
        band = band[:, : len(shares)]
        for source, target in zip(wide[:, first : last + 1], band, strict=True):
            torch.mm(shares, source, out=target)
        yield slice(top, top + step), band


def load(levels: Levels, device: torch.device) -> Tensor:
    """As floats, to be read only."""
    return shared(levels).to(device).float()


def store(values: Tensor, target: Levels) -> None:
    """Whole numbers are rounded down. NumPy converts to them five times sooner than torch."""
    if not values.is_cpu and target.dtype == np.uint8:
        values = values.byte()
    np.copyto(target, values.cpu().numpy().reshape(target.shape), "unsafe")
