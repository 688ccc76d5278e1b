"""Enlarges smooth maps band by band, so that a band's floats stay in cache at any image size."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from raydehaze.imaging.picture import Levels
from raydehaze.imaging.tensors import shared

_CPU_BAND, _GPU_BAND = (1 << 17, 64), (1 << 23, 1024)  # Most values of one map, and most rows.


def enlarged_bands(maps: Tensor, height: int, width: int) -> Iterator[tuple[slice, Tensor]]:
    """NxHxWxC, bilinearly. Each band is N x rows x (width C), and the next one overwrites it."""
    count, rows, columns, channels = maps.shape
    place, own = _places(columns, width, maps.device), torch.arange(channels, device=maps.device)
    flat = maps.reshape(count * rows, -1)
    left, right = (
        flat.index_select(1, (side.long()[:, None] * channels + own).flatten())
        for side in (place.floor(), place.ceil())
    )
    wide = left.lerp_(right, place.frac().repeat_interleave(channels)).view(count, rows, -1)

    most_values, most_rows = _CPU_BAND if maps.is_cpu else _GPU_BAND
    step = max(1, min(most_rows, most_values // (width * channels)))
    place = _places(rows, height, "cpu")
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


def _places(count: int, enlarged: int, device: torch.device | str) -> Tensor:
    """Of the enlarged pixels' centres, among the small ones."""
    centres = (torch.arange(enlarged, dtype=torch.float64) + 0.5) * count / enlarged - 0.5
    return centres.clamp(0, count - 1).to(device, torch.float32)


def load(levels: Levels, device: torch.device) -> Tensor:
    """As floats, to be read only."""
    return shared(levels).to(device).float()


def store(values: Tensor, target: Levels) -> None:
    """Whole numbers are rounded down. NumPy converts to them five times sooner than torch."""
    if not values.is_cpu and target.dtype == np.uint8:
        values = values.byte()
    np.copyto(target, values.cpu().numpy().reshape(target.shape), "unsafe")
