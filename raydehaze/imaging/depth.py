"""Relative depth maps, as Nx1xHxW tensors in which larger is farther."""

import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.tensors import box_mean

_LEAST_TRANSMISSION = 0.05


def stretch(depth: Tensor) -> Tensor:
    """Each map to [0, 1]. The outer percent at both ends is clipped, so outliers set no scale."""
    values = depth.flatten(1)
    # In a way that tracing follows, for an export with free sizes.
    outer = (torch._shape_as_tensor(values)[1] // 100).clamp_min(1)
    low, high = (values.topk(outer, largest=each).values[:, -1] for each in (False, True))  # type: ignore[arg-type]
    low, span = low.view(-1, 1, 1, 1), (high - low).view(-1, 1, 1, 1)
    return ((depth - low) / span.clamp_min(1e-12)).clamp(0, 1)


def depth_error(estimate: Tensor, truth: Tensor) -> Tensor:
    """Mean absolute error once scale and shift are taken out (MiDaS, Ranftl et al. 2020)."""

    def standardise(depth: Tensor, least_spread: float) -> Tensor:
        centred = depth.flatten(1) - depth.flatten(1).median(1, keepdim=True).values
        return centred / centred.abs().mean(1, keepdim=True).clamp_min(least_spread)

    # `truth` is 8-bit, so in a flat crop any smaller spread is rounding.
    return (standardise(estimate, 1e-8) - standardise(truth, 1 / 255)).abs().mean()


def depth_from_pair(hazy: Tensor, clear: Tensor) -> Tensor:
    """-ln t, which is depth times haze density, from fitting I = J t + A (1 - t) to one pair.

    That is I - J = (1 - t)(A - J), so, given the airlight, a window's t is a least-squares slope.
    """
    radius = max(1, min(hazy.shape[2:]) // 64)
    gap = _fit_airlight(hazy - clear, clear, 2 * radius + 1).view(1, 3, 1, 1) - clear
    products = torch.cat([(hazy - clear) * gap, gap * gap]).sum(1, keepdim=True)
    # Where the scene is as bright as the air, t is unknown, and the wider window decides.
    seen, possible = (box_mean(products, radius) + 0.05 * box_mean(products, 6 * radius)).split(1)
    return -(1 - seen / (possible + 1e-6)).clamp(_LEAST_TRANSMISSION, 1).log()


def _fit_airlight(added: Tensor, clear: Tensor, window: int) -> Tensor:
    """The colour whose slopes explain most of `added`, by a grid search that narrows.

    Alternating between A and t would crawl, because one can nearly stand in for the other.
    """
    moments = torch.cat([added, clear, added * clear, clear * clear]).double()
    means = functional.avg_pool2d(moments, window, ceil_mode=True).flatten(2)
    mean_added, mean_clear, product, square = means[0], means[1], means[2].sum(0), means[3].sum(0)
    offsets = torch.cartesian_prod(*[torch.linspace(-1, 1, 7).to(means)] * 3)
    best = means.new_full([3], 0.6)
    for reach in (0.4, 0.2, 0.1, 0.04, 0.015):
        colours = (best + reach * offsets).clamp(0, 1)
        seen = (colours @ mean_added - product).clamp_min(0)
        possible = colours.square().sum(1, keepdim=True) - 2 * colours @ mean_clear + square
        best = colours[(seen.square() / (possible + 1e-6)).sum(1).argmax()]
    return best.float()
