"""A ConvNeXt and a feature pyramid, whose maps are enlarged and applied to the image."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from raydehaze.imaging.tensors import IMAGENET_MEAN, IMAGENET_STD, normalise
from raydehaze.inference.model import Model
from raydehaze.layers.channels import ChannelNorm, ExactConv
from raydehaze.layers.contrast import log_contrast
from raydehaze.layers.correction import MAPS, Survey, corrected, enlarge
from raydehaze.layers.replay import infer
from raydehaze.networks.affine.convnext import ConvNext, Variant


@dataclass(frozen=True)
class AffineArchitecture:
    encoder: Variant
    width: int


class _Refine(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.mix = nn.Sequential(
            nn.Conv2d(width, 2 * width, 1), nn.GELU(), nn.Conv2d(2 * width, width, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mix(features + self.spread(features))


class Affine(Model):
    schema = AffineArchitecture
    size_multiple = ConvNext.STRIDE

    def __init__(self, architecture: AffineArchitecture) -> None:
        super().__init__(architecture)
        self.encoder, width = ConvNext(architecture.encoder), architecture.width
        self.survey = Survey(self.encoder.widths[-1], width)
        self.laterals = nn.ModuleList(
            nn.Sequential(ChannelNorm(each), nn.Conv2d(each, width, 1))
            for each in self.encoder.widths
        )
        self.levels = nn.ModuleList(_Refine(width) for _ in self.laterals)
        self.pixels = nn.Conv2d(9, width, 4, stride=4)
        self.last = _Refine(width)
        self.head = ExactConv(width, MAPS, 1)
        for parameter in self.head.parameters():  # It starts by changing nothing.
            nn.init.zeros_(parameter)

    def forward(self, hazy: Tensor) -> Tensor:
        """Nx3xHxW RGB in [0, 1] to its fp32 estimate."""
        images = normalise(hazy := hazy.contiguous(), IMAGENET_MEAN, IMAGENET_STD)
        skips = self.encoder(images)
        overview = self.survey(hazy, skips[-1])
        features = overview.context
        for level in (3, 2, 1, 0):
            features = features + self.laterals[level](skips[level])
            if level:
                features = enlarge(self.levels[level](features), 2)
        contrast = log_contrast(2 * hazy)
        features = features + self.pixels(torch.cat([images, contrast, contrast.abs()], 1))
        maps = self.head(self.last(self.levels[0](features)))
        return corrected(hazy, maps, overview, stride=4)

    def predict(self, hazy: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        return infer(self, hazy)
