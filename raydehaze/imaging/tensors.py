"""Between uint8 images and the float tensors that networks take."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.picture import Levels, Pixels
from raydehaze.imaging.resize import resize

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def to_device(values: NDArray[Any], device: torch.device | str) -> Tensor:
    """A copy, which does not wait for the device."""
    tensor = torch.from_numpy(np.array(values, order="C"))  # Torch needs writable memory.
    if torch.device(device).type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


def to_tensor(pixels: Pixels, device: torch.device | str = "cpu") -> Tensor:
    """HxWxC or NxHxWxC to channels-last NxCxHxW in [0, 1]."""
    return to_device(np.array(pixels, copy=None, ndmin=4), device).permute(0, 3, 1, 2) / 255


def shrunk(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """`resize` of three or four channels, to within a rare level and ten times sooner."""
    if pixels.dtype != np.uint8 or pixels.shape[:2] == size:
        return resize(pixels, *size)
    image = shared(pixels).permute(2, 0, 1)[None]
    small = functional.interpolate(image, size, mode="bilinear", antialias=True)
    return small[0].permute(1, 2, 0).numpy()


def shared(values: NDArray[Any]) -> Tensor:
    """Contiguous, and to be read only. `from_numpy` would warn of a read-only array."""
    return torch.from_dlpack(values.ravel()).view(values.shape)


def quantise(image: Tensor, like: Levels | None = None) -> Pixels:
    """1xCxHxW in [0, 1] to HxWxC."""
    return to_levels((image[0] * 255).permute(1, 2, 0), like)


def to_levels(levels: Tensor, like: Levels | None) -> Levels:
    """Clamped in place and, unless `like` is float32, rounded."""
    levels.clamp_(0, 255)
    if like is None or like.dtype == np.uint8:
        levels = levels.round_().byte()
    return levels.contiguous().cpu().numpy()


def normalise(images: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    # Filled on the device: a copy from the host would wait for it.
    shift, scale = (
        torch.stack([images.new_full([1, 1], value) for value in each]) for each in (mean, std)
    )
    return (images - shift) / scale


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Extend the bottom and right edges. Twice `multiple` is the least that a side becomes."""
    # No branch on a size, so that a traced graph takes any.
    bottom, right = (
        ((side + multiple - 1) // multiple + (side <= multiple)) * multiple - side
        for side in images.shape[-2:]
    )
    return functional.pad(images, [0, right, 0, bottom], "replicate")


def box_mean(images: Tensor, radius: int) -> Tensor:
    """The mean of each pixel's square neighbourhood, as far as it lies inside the image."""
    size = 2 * radius + 1
    if images.is_cpu and not torch.jit.is_tracing():  # Its pooling is several times slower.
        return _box_sum(images, radius).div_(_box_sum(torch.ones_like(images[:1, :1]), radius))
    rows = functional.avg_pool2d(images, (size, 1), 1, (radius, 0), count_include_pad=False)
    return functional.avg_pool2d(rows, (1, size), 1, (0, radius), count_include_pad=False)


def _box_sum(images: Tensor, radius: int) -> Tensor:
    sums = functional.pad(images, [radius] * 4)
    for axis in (2, 3):
        first, second, *rest = (
            sums.narrow(axis, n, images.shape[axis]) for n in range(2 * radius + 1)
        )
        sums = functools.reduce(Tensor.add_, rest, first + second)
    return sums
