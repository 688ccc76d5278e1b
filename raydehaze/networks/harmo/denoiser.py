"""An SR3-style U-Net that sees the noisy image, the hazy image, a depth map and the step."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from raydehaze.config.fields import setting
from raydehaze.errors import UserError
from raydehaze.layers.contrast import log_contrast
from raydehaze.layers.correction import MAPS, Survey, affine_stride_setting, corrected
from raydehaze.networks.harmo.modules import (
    ConcatenatedSkip,
    MultiScaleBottleneck,
    ResidualBlock,
    SpatialFusion,
    norm_and_convolve,
)


@dataclass(frozen=True)
class DenoiserArchitecture:
    width: int = setting(64, "Channels at full size.", least=8)
    multipliers: tuple[int, ...] = setting((1, 2, 4, 8), "Each level's multiple of that.", least=1)
    blocks: int = setting(2, "Residual blocks at each level, down and up.", least=1)
    groups: int = setting(16, "Groups of each norm.", least=1)
    depth: bool = setting(True, "Condition on estimated depth.")
    multi_scale: bool = setting(True, "The dilated bottleneck; otherwise a residual block.")
    spatial_fusion: bool = setting(True, "Spatial feature fusion; otherwise concatenated skips.")
    affine_stride: int | None = affine_stride_setting()

    def __post_init__(self) -> None:
        if self.width % 4 or self.width % self.groups or self.width == self.groups:
            raise UserError(
                f"model.width={self.width} must be a multiple of 4, and two or more times "
                f"model.groups={self.groups}."
            )

    @property
    def size_multiple(self) -> int:
        return (self.affine_stride or 1) << (len(self.multipliers) - 1)


class _Stage(nn.ModuleList):
    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        for block in self:
            features = block(features, embedding)
        return features


class Denoiser(nn.Module):
    frequencies: Tensor

    def __init__(self, architecture: DenoiserArchitecture) -> None:
        super().__init__()
        width, groups = architecture.width, architecture.groups
        widths = [width * multiplier for multiplier in architecture.multipliers]
        rates = 10_000 ** -torch.linspace(0, 1, width // 2)
        self.register_buffer("frequencies", rates, persistent=False)
        self.embed = nn.Sequential(
            nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, 4 * width), nn.SiLU()
        )

        def block(before: int, after: int) -> ResidualBlock:
            return ResidualBlock(before, after, 4 * width, groups)

        def stage(before: int, after: int) -> _Stage:
            rest = (block(after, after) for _ in range(architecture.blocks - 1))
            return _Stage([block(before, after), *rest])

        is_affine, self.stride = bool(architecture.affine_stride), architecture.affine_stride or 1
        seen = 6 + architecture.depth + 6 * is_affine
        self.stem = nn.Conv2d(seen, width, self.stride + 2, self.stride, 1)
        self.encoder = nn.ModuleList(itertools.starmap(stage, itertools.pairwise([width, *widths])))
        self.downs = nn.ModuleList(nn.Conv2d(each, each, 3, 2, 1) for each in widths[:-1])
        deepest = widths[-1]
        context = (
            MultiScaleBottleneck(deepest, groups)
            if architecture.multi_scale
            else block(deepest, deepest)
        )
        self.bottleneck = _Stage([block(deepest, deepest), context])
        join = SpatialFusion if architecture.spatial_fusion else ConcatenatedSkip
        self.joins = nn.ModuleList(join(each) for each in widths)
        self.decoder = nn.ModuleList(stage(each, each) for each in widths)
        self.ups = nn.ModuleList(
            nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(deep, shallow, 3, padding=1))
            for shallow, deep in itertools.pairwise(widths)
        )
        self.head = norm_and_convolve(widths[0], MAPS if is_affine else 3, groups)
        self._initialise()
        self.survey = Survey(deepest, deepest) if is_affine else None

    def _initialise(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
        with torch.no_grad():
            self.head[-1].get_parameter("weight").mul_(0.1)  # Start near a prediction of zero.

    def forward(self, noisy: Tensor, condition: Tensor, times: Tensor) -> Tensor:
        """`condition` is hazy RGB, then any depth, in [0, 1]. `times` are N values in [0, 1].

        It gives the process's prediction or, with `affine_stride`, the clear image itself.
        """
        angles = 1000 * times[:, None] * self.frequencies
        embedding = self.embed(torch.cat([angles.sin(), angles.cos()], 1))
        hazy, inputs = condition[:, :3], [noisy, 2 * condition - 1]
        if self.survey:
            inputs += [contrast := log_contrast(2 * hazy), contrast.abs()]
        features = self.stem(torch.cat(inputs, 1))
        skips = []
        for level, stage in enumerate(self.encoder):
            features = stage(self.downs[level - 1](features) if level else features, embedding)
            skips.append(features)
        overview = self.survey(hazy, features) if self.survey else None
        features = self.bottleneck(features + overview.context if overview else features, embedding)
        for level in reversed(range(len(skips))):
            features = self.decoder[level](self.joins[level](skips.pop(), features), embedding)
            if level:
                features = self.ups[level - 1](features)
        output = self.head(features).float()
        return corrected(hazy, output, overview, self.stride) if overview else output
