"""ConvNeXt (Liu et al. 2022) without its classifier, under the names that timm's weights use."""

from collections import OrderedDict
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from raydehaze.layers.channels import ChannelNorm
from raydehaze.layers.depthwise import DepthwiseConv

_EPSILON = 1e-6


@dataclass(frozen=True)
class Variant:
    width: int  # Of the first stage. Each later one doubles it.
    depths: tuple[int, int, int, int]


VARIANTS = {
    "convnext_atto": Variant(40, (2, 2, 6, 2)),
    "convnext_femto": Variant(48, (2, 2, 6, 2)),
    "convnext_pico": Variant(64, (2, 2, 6, 2)),
    "convnext_nano": Variant(80, (2, 2, 8, 2)),
    "convnext_tiny": Variant(96, (3, 3, 9, 3)),
    "convnext_small": Variant(96, (3, 3, 27, 3)),
    "convnext_base": Variant(128, (3, 3, 27, 3)),
}


class ConvNextBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = DepthwiseConv(width, 7)
        self.norm = nn.LayerNorm(width, _EPSILON)
        layers = {"fc1": nn.Linear(width, 4 * width), "act": nn.GELU()}
        self.mlp = nn.Sequential(OrderedDict(layers, fc2=nn.Linear(4 * width, width)))
        self.gamma = nn.Parameter(torch.full([width], 0.5))

    def forward(self, features: Tensor) -> Tensor:
        mixed = self.mlp(self.norm(self.conv_dw(features).permute(0, 2, 3, 1)))
        return features + (mixed * self.gamma.to(mixed.dtype)).permute(0, 3, 1, 2)


def _stage(width: int, depth: int, shrinks: bool) -> nn.Sequential:
    parts: OrderedDict[str, nn.Module] = OrderedDict()
    if shrinks:
        narrow = width // 2
        parts["downsample"] = nn.Sequential(
            ChannelNorm(narrow, _EPSILON), nn.Conv2d(narrow, width, 2, stride=2)
        )
    parts["blocks"] = nn.Sequential(*(ConvNextBlock(width) for _ in range(depth)))
    return nn.Sequential(parts)


class ConvNext(nn.Module):
    STRIDE = 32

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.widths = [variant.width << level for level in range(4)]
        self.stem = nn.Sequential(
            nn.Conv2d(3, variant.width, 4, stride=4), ChannelNorm(variant.width, _EPSILON)
        )
        self.stages = nn.ModuleList(
            _stage(width, depth, shrinks=width > variant.width)
            for width, depth in zip(self.widths, variant.depths, strict=True)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        """Normalised Nx3xHxW to features at strides 4, 8, 16 and 32."""
        features, levels = self.stem(images), []
        for stage in self.stages:
            levels.append(features := stage(features))
        return levels
