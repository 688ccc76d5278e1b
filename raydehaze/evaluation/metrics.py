"""PSNR and SSIM. The SSIM here is also the one that training optimises."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.files import Pixels
from raydehaze.imaging.tensors import to_tensor

Levels = NDArray[Any]  # HxWxC from 0 to 255, in whole numbers or not.
Mask = NDArray[np.bool_]  # HxW

METRICS = ("psnr", "ssim", "fade", "niqe")  # Every evaluation scores these.
MOST_PSNR = 100.0  # Identical images would score infinity.
SSIM_WINDOW = 11
_BAND_PIXELS = 1 << 17
_MOST_SIDE_FOR_PRODUCTS = 192  # Up to this, banded matrices filter sooner than convolutions.


def ssim_map(first: Tensor, second: Tensor) -> Tensor:
    """Wang et al. 2004 on NxCxHxW in [0, 1]: Gaussian window of sigma 1.5, no padding."""
    first, second = first - 0.5, second - 0.5  # Centred, the variances lose fewer digits.
    if max(first.shape[2:]) <= _MOST_SIDE_FOR_PRODUCTS:
        first, second = first.contiguous(), second.contiguous()
    moments = first, second, first**2 + second**2, first * second
    mean_first, mean_second, squares, product = _window_means(moments)
    variances = squares - mean_first**2 - mean_second**2
    covariance = product - mean_first * mean_second
    mean_first, mean_second = mean_first + 0.5, mean_second + 0.5
    luminance = (2 * mean_first * mean_second + 0.01**2) / (
        mean_first**2 + mean_second**2 + 0.01**2
    )
    return luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)


def _window_means(images: Sequence[Tensor]) -> Sequence[Tensor]:
    like = images[0]
    offsets = torch.arange(SSIM_WINDOW, device=like.device) - SSIM_WINDOW // 2
    window = (-(offsets**2) / (2 * 1.5**2)).softmax(0).to(like.dtype)
    if max(like.shape[2:]) <= _MOST_SIDE_FOR_PRODUCTS:
        down, across = (
            torch.eye(side, dtype=like.dtype, device=like.device).unfold(1, SSIM_WINDOW, 1) @ window
            for side in like.shape[2:]
        )
        return [down.T @ (each @ across) for each in images]
    stack = torch.cat(list(images), 1).contiguous(memory_format=torch.channels_last)
    for shape in ((SSIM_WINDOW, 1), (1, SSIM_WINDOW)):
        kernel = window.view(shape).repeat(stack.shape[1], 1, 1, 1)
        stack = functional.conv2d(stack, kernel, groups=stack.shape[1])
    return stack.contiguous().chunk(len(images), 1)


def psnr(output: Levels, clear: Levels, inside: Mask | None = None) -> float | None:
    """None if no pixel is inside."""
    if inside is not None:
        output, clear = output[inside], clear[inside]
    if not clear.size:
        return None
    is_whole = clear.dtype == np.uint8
    difference = np.subtract(output, clear, dtype=np.int16 if is_whole else np.float32).ravel()
    error = np.einsum("i,i", difference, difference, dtype=np.int64 if is_whole else np.float64)
    return min(MOST_PSNR, 10 * math.log10(255**2 * clear.size / error)) if error else MOST_PSNR


def ssim(output: Levels, clear: Levels, inside: Mask | None = None) -> float | None:
    """None if no window fits with its centre inside. Works in bands, so memory stays flat."""
    reach = SSIM_WINDOW // 2
    rows, columns = (side - 2 * reach for side in clear.shape[:2])
    centres = None if inside is None else inside[reach:-reach, reach:-reach]
    if min(rows, columns) < 1 or not (
        count := rows * columns if centres is None else centres.sum()
    ):
        return None
    total, height = 0.0, max(4 * SSIM_WINDOW, _BAND_PIXELS // columns)
    for top in range(0, rows, height):
        band = slice(top, top + height + 2 * reach)
        values = ssim_map(to_tensor(output[band]), to_tensor(clear[band]))
        if centres is not None:
            values *= torch.tensor(centres[top : top + height])
        total += values.sum().item()
    return total / int(count * clear.shape[2])


def score(output: Pixels, clear: Pixels) -> dict[str, float]:
    """The metrics that this image is large enough for."""
    scores = {"psnr": psnr(output, clear), "ssim": ssim(output, clear)}
    return {name: value for name, value in scores.items() if value is not None}


def mean_scores(scores: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each metric's mean over the images that have it, whatever their order."""
    values: dict[str, list[float]] = {}
    for image in scores:
        for name, value in image.items():
            values.setdefault(name, []).append(value)
    return {name: math.fsum(each) / len(each) for name, each in values.items()}
