"""PSNR and SSIM. The SSIM here is also the one that training optimises."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.files import Pixels
from raydehaze.imaging.tensors import to_tensor

PROTOCOL = "8-bit RGB, whole image, mean over images"
MOST_PSNR = 100.0  # Identical images would score infinity.
SSIM_WINDOW = 11
_BAND_PIXELS = 1 << 17


def ssim_map(first: Tensor, second: Tensor) -> Tensor:
    """Wang et al. 2004 on NxCxHxW in [0, 1]: Gaussian window of sigma 1.5, no padding."""
    offsets = torch.arange(SSIM_WINDOW, device=first.device) - SSIM_WINDOW // 2
    window = (-(offsets**2) / (2 * 1.5**2)).softmax(0)
    first, second = first - 0.5, second - 0.5  # Centred, the variances lose fewer digits.
    moments = torch.cat([first, second, first**2 + second**2, first * second], 1)
    moments = moments.contiguous(memory_format=torch.channels_last)
    channels = moments.shape[1]
    for shape in ((SSIM_WINDOW, 1), (1, SSIM_WINDOW)):
        kernel = window.view(shape).repeat(channels, 1, 1, 1)
        moments = functional.conv2d(moments, kernel, groups=channels)
    mean_first, mean_second, squares, product = moments.contiguous().chunk(4, 1)
    variances = squares - mean_first**2 - mean_second**2
    covariance = product - mean_first * mean_second
    mean_first, mean_second = mean_first + 0.5, mean_second + 0.5
    luminance = (2 * mean_first * mean_second + 0.01**2) / (
        mean_first**2 + mean_second**2 + 0.01**2
    )
    return luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)


def psnr(output: Pixels, clear: Pixels) -> float:
    difference = np.subtract(output, clear, dtype=np.int16).ravel()
    error = np.einsum("i,i", difference, difference, dtype=np.int64) / difference.size
    return min(MOST_PSNR, 10 * math.log10(255**2 / error)) if error else MOST_PSNR


def ssim(output: Pixels, clear: Pixels) -> float | None:
    """None for an image smaller than the window. Works in bands, so memory stays flat."""
    rows, columns = (side - SSIM_WINDOW + 1 for side in clear.shape[:2])
    if min(rows, columns) < 1:
        return None
    height = max(4 * SSIM_WINDOW, _BAND_PIXELS // columns)
    bands = (slice(top, top + height + SSIM_WINDOW - 1) for top in range(0, rows, height))
    total = sum(ssim_map(to_tensor(output[b]), to_tensor(clear[b])).sum().item() for b in bands)
    return total / (rows * columns * clear.shape[2])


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
