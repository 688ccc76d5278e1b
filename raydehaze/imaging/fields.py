"""Smooth random fields, for haze, clouds and skylines."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Field = NDArray[np.float32]  # HxW


def resample(field: Field, size: tuple[int, ...]) -> Field:
    return np.asarray(Image.fromarray(field).resize((size[1], size[0]), Image.Resampling.BICUBIC))


def fractal(
    size: tuple[int, ...],
    random: np.random.Generator,
    knots: tuple[int, int],
    octaves: int = 1,
    roughness: float = 0.5,
) -> Field:
    """Gaussian, with a spread near 1. Each octave is twice as fine, and `roughness` as high."""
    total = random.standard_normal(knots, np.float32)
    for octave in range(1, octaves):
        finer = knots[0] << octave, knots[1] << octave
        detail = random.standard_normal(finer, np.float32)
        total = resample(total, finer) + np.float32(roughness**octave) * detail
    return resample(total, size)


def smoothstep(values: Field, low: float, high: float) -> Field:
    """0 up to `low`, 1 from `high`, and smooth between."""
    share = ((values - low) / (high - low)).clip(0, 1)
    return np.asarray(share * share * (3 - 2 * share), np.float32)


def heights(size: tuple[int, ...]) -> Field:
    """Hx1: from 1 in the top row to 0 in the bottom one."""
    return np.linspace(1, 0, size[0], dtype=np.float32)[:, None]
