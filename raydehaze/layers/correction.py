"""The change that a network makes to an image, as a gain and an offset for each pixel.

Undoing haze is J = I + (1/t - 1)(I - A). So a gain about the airlight leaves a foggy sky as it is,
up to the very skyline. One gate on the whole change lets a clear photo come back untouched.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from raydehaze.config.fields import setting
from raydehaze.layers.contrast import amplified

MAPS = 9  # For each colour: an offset, a gain, and a gain on local contrast.
_STATISTICS, _HIDDEN = 15, 96
_USUAL_AIRLIGHT, _GAIN, _MAP_SCALE = 0.7, 2, 0.25


def affine_stride_setting() -> Any:
    meaning = "Not in the paper: work on cells of this side, and give `affine`'s gains and offsets."
    return setting(None, meaning, least=1, most=8)


class Overview(NamedTuple):
    """What holds for a whole image. Each is NxCx1x1."""

    context: Tensor
    airlight: Tensor
    gate: Tensor


class Survey(nn.Module):
    """Reads an `Overview` from an image and a network's deepest features."""

    def __init__(self, features: int, context: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(features)
        self.read_features = nn.Linear(features, _HIDDEN)
        self.read_image = nn.Linear(_STATISTICS, _HIDDEN)
        self.context, self.verdict = nn.Linear(_HIDDEN, context), nn.Linear(_HIDDEN, 4)
        for parameter in self.verdict.parameters():
            nn.init.zeros_(parameter)

    def forward(self, hazy: Tensor, deepest: Tensor) -> Overview:
        with torch.autocast(hazy.device.type, enabled=False):  # Its rounding would tint all pixels.
            pooled = self.norm(deepest.float().mean((2, 3)))
            seen = functional.gelu(self.read_features(pooled) + self.read_image(_statistics(hazy)))
            airlight, gate = self.verdict(seen)[..., None, None].split([3, 1], 1)
            context = self.context(seen)[..., None, None].to(deepest.dtype)
        return Overview(context, _USUAL_AIRLIGHT + airlight / 4, (gate + 1).sigmoid())


def _statistics(images: Tensor) -> Tensor:
    """Norms hide the absolute levels from a network, and haze shows in those."""
    cells = functional.avg_pool2d(images, 2).contiguous().flatten(2)
    mean, lowest, highest = cells.mean(2), cells.amin(2), cells.amax(2)
    spread = (cells - mean[..., None]).abs().mean(2)
    darkest = cells.amin(1)
    shadows = [(-darkest / level).exp().mean(1, keepdim=True) for level in (0.03, 0.1, 0.3)]
    logs = (torch.cat([lowest, *shadows], 1) + 0.01).log() / 2 + 1
    return torch.cat([4 * mean - 2, 10 * spread - 1.5, 4 * highest - 3, logs], 1)


def corrected(hazy: Tensor, maps: Tensor, overview: Overview, stride: int) -> Tensor:
    """Nx3xHxW, after `MAPS` maps that are smaller by `stride`."""
    maps = (maps.float() * (overview.gate * _MAP_SCALE)).contiguous()
    hazy = hazy.contiguous()  # With three channels innermost, nothing would be vectorised.
    offset, gain, contrast = (enlarge(each, stride) for each in maps.split(3, 1))
    return hazy + offset + gain * (_GAIN * (hazy - overview.airlight)) + amplified(hazy, contrast)


def enlarge(features: Tensor, factor: int) -> Tensor:
    if factor == 1:
        return features
    return functional.interpolate(features, scale_factor=factor, mode="bilinear")
