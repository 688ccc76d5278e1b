"""Resizing of images. Training and inference share it, so that both see the same blur."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raydehaze.imaging.files import Pixels

Grey = NDArray[np.float32]  # HxW, from 0 to 255.


def resize(pixels: Pixels, height: int, width: int) -> Pixels:
    """Antialiased bilinear resampling of one or three channels."""
    if pixels.shape[:2] == (height, width):
        return pixels
    if pixels.dtype == np.float32 and pixels.ndim == 3:  # Pillow has one float channel at most.
        return np.dstack([resize(each, height, width) for each in np.moveaxis(pixels, 2, 0)])
    size = width, height
    return _with_pillow(pixels, lambda image: image.resize(size, Image.Resampling.BILINEAR))


def reduce(pixels: Pixels, factor: int) -> Pixels:
    """The mean of each square block, which is quick. Those at the far edges may be partial."""
    return pixels if factor == 1 else _with_pillow(pixels, lambda image: image.reduce(factor))


def _with_pillow(pixels: Pixels, change: Callable[[Image.Image], Image.Image]) -> Pixels:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    changed = np.asarray(change(image))
    return changed.reshape(changed.shape[:2] + pixels.shape[2:])


def rescale(pixels: Pixels, scale: float) -> Pixels:
    return resize(pixels, *scaled_size(len(pixels), pixels.shape[1], scale))


def scaled_size(height: int, width: int, scale: float) -> tuple[int, int]:
    return max(1, round(height * scale)), max(1, round(width * scale))


def working_scale(height: int, width: int, working_size: int | None) -> float:
    """The factor that brings the short side down to the working size. It never enlarges."""
    return 1.0 if working_size is None else min(1.0, working_size / min(height, width))


def side_by_side(panels: Sequence[Pixels], most_height: int | None = None) -> Pixels:
    """One RGB picture from panels of equal size."""
    scale = min(1.0, most_height / len(panels[0])) if most_height else 1.0
    small = [rescale(panel, scale) for panel in panels]
    return np.hstack([np.broadcast_to(panel, (*panel.shape[:2], 3)) for panel in small])


def shrink(pixels: Pixels, most_side: int) -> Pixels:
    return reduce(pixels, -(-max(pixels.shape[:2]) // most_side))


def small_grey(pixels: Pixels, most_side: int) -> Grey:
    return np.asarray(Image.fromarray(shrink(pixels, most_side)).convert("F"))
