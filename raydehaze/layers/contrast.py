"""Local contrast, which haze takes away. Our addition for short trainings, not a paper's.

Under haze, edges are a few levels high. A network needs many steps to learn to see them, and many
more to carry them through its norms and amplify them.
"""

import functools

import torch
from torch import Tensor

from raydehaze.imaging.tensors import box_mean
from raydehaze.layers.channels import wants_cpu_kernels

_SEEN_RADIUS, _AMPLIFIED_RADIUS = 2, 4
_FAINTEST = 1 / 70  # Contrast above this is compressed.
_GAIN = 4  # So that an output near 1 undoes dense haze.
_MOST_SIDE_FOR_PRODUCTS = 384  # Up to this, banded matrices blur sooner than pooling.


def _blur(images: Tensor, radius: int) -> Tensor:
    return box_mean(box_mean(images, radius), radius)


@functools.lru_cache(32)
@torch.inference_mode(False)
def _blur_matrix(side: int, radius: int) -> Tensor:
    return _blur(torch.eye(side).view(1, side, 1, side), radius).reshape(side, side)


def _contrast(images: Tensor, radius: int) -> Tensor:
    if not wants_cpu_kernels(images) or max(images.shape[2:]) > _MOST_SIDE_FOR_PRODUCTS:
        return images - _blur(images, radius)
    down, across = (_blur_matrix(side, radius).to(images.dtype) for side in images.shape[2:])
    with torch.autocast("cpu", enabled=False):
        return images - down.T @ (images.contiguous() @ across)


def log_contrast(images: Tensor) -> Tensor:
    """Faint edges and strong ones on one scale, of about -2 to 2."""
    contrast = _contrast(images, _SEEN_RADIUS)
    return contrast.sign() * (contrast.abs() / _FAINTEST).log1p() / 2


def amplified(hazy: Tensor, gain: Tensor) -> Tensor:
    """The contrast to add to the image."""
    return _GAIN * gain * _contrast(hazy, _AMPLIFIED_RADIUS)
