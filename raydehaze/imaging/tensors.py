"""Between uint8 images and the float tensors that networks take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.picture import Levels, Pixels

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
    # Pooling is vectorised over channels only, so the batch goes there too.
    shape = images.shape
    images, planes = images.flatten(0, 1)[None], shape[0] * shape[1]
    if images.is_cpu and not torch.jit.is_tracing() and planes > 4 and planes % 8:
        images = functional.pad(images, [0, 0, 0, 0, 0, -planes % 8])  # A part vector is slow.
    images = images.contiguous(memory_format=torch.channels_last)
    rows = functional.avg_pool2d(images, (size, 1), 1, (radius, 0), count_include_pad=False)
    means = functional.avg_pool2d(rows, (1, size), 1, (0, radius), count_include_pad=False)
    return means[:, :planes].reshape(shape)
