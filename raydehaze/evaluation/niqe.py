"""NIQE (Mittal, Soundararajan and Bovik, 2013), as MATLAB computes it. Lower is more natural."""

import functools

import numpy as np
import torch
from torch import Tensor

from raydehaze.evaluation.scene_statistics import correlate, normalise, published, with_edges
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.luma import studio_luma

_BLOCK = 96
_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))
_HALVING_TAPS = (-3, -9, 29, 111, 111, 29, -9, -3)  # MATLAB's antialiased bicubic, over 256.


def niqe(pixels: Pixels) -> float | None:
    """None unless two blocks of 96x96 pixels have detail."""
    height, width = (side - side % _BLOCK for side in pixels.shape[:2])
    if height * width < 2 * _BLOCK**2:
        return None
    rows = (pixels[top : top + _BLOCK, :width] for top in range(0, height, _BLOCK))
    luma = torch.from_numpy(np.vstack([studio_luma(each).round() for each in rows]))
    features = torch.cat([_features(luma, _BLOCK), _features(_halve(luma), _BLOCK // 2)], 1)
    if len(whole := features[features.isfinite().all(1)]) < 2:
        return None
    mean, covariance = published("niqe")
    gap = mean - features.nanmean(0)
    return (gap @ torch.linalg.pinv((covariance + whole.T.cov()) / 2) @ gap).sqrt().item()


def _halve(luma: Tensor) -> Tensor:
    """Whole levels times these taps are exact in fp32."""
    taps, padded = torch.tensor(_HALVING_TAPS) / 256, torch.from_numpy(np.pad(luma, 3, "symmetric"))
    return correlate(correlate(padded, taps, 0)[::2], taps, 1)[:, ::2]


def _features(luma: Tensor, size: int) -> Tensor:
    """18 for each block, a row of blocks at a time."""
    moments = []
    for top in range(0, len(luma), size):
        normal = normalise(with_edges(luma, range(top, top + size)))[0]
        blocks = normal.unflatten(1, (-1, size)).transpose(0, 1).contiguous()
        maps = [blocks, *(blocks * blocks.roll(step, (1, 2)) for step in _NEIGHBOURS)]
        moments.append(torch.stack([_moments(each.flatten(1)) for each in maps], 2))
    shape, left, right, centre = _fit(torch.cat(moments, 1).double(), size * size)
    products = torch.stack([shape, centre, left, right], 2)[:, 1:].flatten(1)
    return torch.cat([shape[:, :1], (left + right)[:, :1] / 2, products], 1)


def _moments(values: Tensor) -> Tensor:
    """The count and the sum of squares on each side of zero, and the sum of magnitudes."""
    below, above = (-values).relu_(), values.relu()
    sums = [each.sum(1) for side in (below, above) for each in (side.sign(), side * side)]
    return torch.stack([*sums, below.sum(1) + above.sum(1)])


@functools.cache
def _shapes() -> tuple[Tensor, Tensor]:
    """The shapes that are tried, and the rising ratio of moments that each gives."""
    shapes = 0.2 + torch.arange(9801, dtype=torch.double) / 1000
    return shapes, (2 * (2 / shapes).lgamma() - (1 / shapes).lgamma() - (3 / shapes).lgamma()).exp()


def _fit(moments: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """An asymmetric generalised Gaussian: its shape, left and right scales, and mean."""
    left_count, left_squares, right_count, right_squares, magnitudes = moments
    left, right = (left_squares / left_count).sqrt(), (right_squares / right_count).sqrt()
    skew, ratio = left / right, magnitudes.square() / (count * (left_squares + right_squares))
    ratio = ratio * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shapes, ratios = _shapes()
    # With nothing to fit, MATLAB takes the first shape.
    shape = shapes[torch.bucketize(ratio.nan_to_num(0), (ratios[1:] + ratios[:-1]) / 2)]
    scale = (((1 / shape).lgamma() - (3 / shape).lgamma()) / 2).exp()
    centre = (right - left) * scale * ((2 / shape).lgamma() - (1 / shape).lgamma()).exp()
    return shape, left * scale, right * scale, centre
