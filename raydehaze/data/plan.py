"""The sample plan: each sample's image, window and flip, as a pure function of the seed."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from raydehaze.config.schema import DataConfig
from raydehaze.data.tiles import Window
from raydehaze.imaging.resize import working_scale

MIRROR = 2  # The bit of a symmetry that swaps left and right.
_ORDER, _VIEW = 0, 1  # Keep the random streams apart.
_LEAST_RESIZING = 1.5  # Left to the proper filter, so that the blur is as it is at inference.


@dataclass(frozen=True)
class View:
    reduction: int  # The window is cut from the image shrunk by this whole factor, which is cached.
    window: Window
    height: int  # What the window is resized to. Below the crop only for a small image.
    width: int
    symmetry: int  # Three bits: flip rows, flip columns, transpose.
    noise_seed: int  # For whatever the recipe draws for this sample.


def choose_stream(sample: int, weights: Sequence[float]) -> tuple[int, int]:
    """The stream that a sample comes from, and how many earlier samples came from it.

    Each takes its turns evenly among those that are left, so every batch has about the same mix.
    """
    for stream, weight in enumerate(weights[:-1]):
        share = weight / math.fsum(weights[stream:])
        taken = math.ceil(sample * share)
        if math.ceil((sample + 1) * share) > taken:
            return stream, taken
        sample -= taken
    return len(weights) - 1, sample


@functools.lru_cache(32)
def _order(seed: int, pairs: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(pairs)


def choose_pair(seed: int, sample: int, pairs: int) -> int:
    """Every pair comes once in each run of `pairs` samples, in a fresh order each time."""
    epoch, position = divmod(sample, pairs)
    return int(_order(seed, pairs, epoch)[position])


def choose_view(seed: int, sample: int, height: int, width: int, data: DataConfig) -> View:
    random = np.random.default_rng([seed, _VIEW, sample])
    closest = working_scale(height, width, data.working_size) * data.zoom
    reduction = max(1, int(1 / (closest * _LEAST_RESIZING)))
    height, width = height // reduction, width // reduction
    scale = working_scale(height, width, data.working_size)
    # Zooming out stops where the view would leave the image.
    widest = min(scale, data.crop / min(height, width))
    scale = max(widest, scale * data.zoom ** random.uniform(-1, 1))
    rows, columns = (min(side, round(data.crop / scale)) for side in (height, width))
    top, left = (int(random.integers(room + 1)) for room in (height - rows, width - columns))
    resized_rows, resized_columns = (
        data.crop if part < side else min(data.crop, max(1, round(side * scale)))
        for part, side in ((rows, height), (columns, width))
    )
    symmetry, noise_seed = int(random.integers(8)) * data.flips, int(random.integers(2**63))
    window = Window(top, left, rows, columns)
    return View(reduction, window, resized_rows, resized_columns, symmetry, noise_seed)


def rank_samples(step: int, batch_size: int, rank: int, world_size: int) -> range:
    """The numbers of the samples that one rank takes from a step's global batch."""
    return range(step * batch_size + rank, (step + 1) * batch_size, world_size)
