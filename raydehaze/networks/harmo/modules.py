"""The denoiser's parts."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from raydehaze.layers.kernels import wants_gpu_kernels


class ActivatedNorm(nn.GroupNorm):
    """GroupNorm, then SiLU."""

    def forward(self, features: Tensor) -> Tensor:
        if wants_gpu_kernels(features) and not torch.is_grad_enabled():
            from raydehaze.layers.kernels.group_norm import activated_norm

            return activated_norm(features, self)
        return functional.silu(super().forward(features), inplace=True)


class ResidualBlock(nn.Module):
    def __init__(self, before: int, after: int, embedding: int, groups: int) -> None:
        super().__init__()
        self.first = norm_and_convolve(before, after, groups)
        self.timestep = nn.Linear(embedding, after)
        self.second = norm_and_convolve(after, after, groups)
        self.shortcut = nn.Conv2d(before, after, 1) if before != after else nn.Identity()

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        hidden = self.first(features).add_(self.timestep(embedding)[..., None, None])
        return self.second(hidden).add_(self.shortcut(features))


def norm_and_convolve(before: int, after: int, groups: int) -> nn.Sequential:
    """The layers' names are those in bundles."""
    layers = {"0": ActivatedNorm(groups, before), "2": nn.Conv2d(before, after, 3, padding=1)}
    return nn.Sequential(OrderedDict(layers))


def _gate(width: int) -> nn.Sequential:
    hidden = max(8, width // 4)
    return nn.Sequential(
        nn.Conv2d(width, hidden, 1),
        nn.ReLU(inplace=True),
        nn.Conv2d(hidden, width, 1),
        nn.Sigmoid(),
    )


class ChannelAttention(nn.Module):
    """Squeeze and excitation. It is also our reading of GA in Eq. 4."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = _gate(width)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(functional.adaptive_avg_pool2d(features, 1))


class SpatialAttention(nn.Module):
    """One weight per pixel, from its neighbourhood: our reading of LA in Eq. 4."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Conv2d(width, 2, 1), nn.Conv2d(2, 1, 7, padding=3), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(features)


class SpatialFusion(nn.Module):
    """Eq. 4-7: a learned, per-element blend of shallow detail and deep illumination."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.global_attention = ChannelAttention(width)
        self.narrow = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.wide = nn.Conv2d(width, width, 5, padding=2)
        self.shallow = nn.Conv2d(width, width, 1)
        self.deep = nn.Sequential(
            SpatialAttention(width), nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)
        )
        self.alpha = _gate(width)
        self.shallow_out, self.deep_out, self.out = (nn.Conv2d(width, width, 1) for _ in range(3))

    def forward(self, shallow: Tensor, deep: Tensor) -> Tensor:
        # The sum of a 3x3 and a 5x5 convolution is one convolution with the summed kernels.
        kernel = self.wide.weight + functional.pad(self.narrow.weight, [1] * 4)
        kernel = kernel.view(self.wide.out_channels, self.wide.in_channels, 5, 5)  # For ONNX.
        detail = functional.conv2d(
            self.global_attention(shallow), kernel, self.wide.bias, padding=2
        )
        shallow, deep = self.shallow(detail), self.deep(deep)
        alpha = self.alpha(shallow + deep)
        kept_deep = torch.addcmul(deep, alpha, deep, value=-1)
        return self.out(self.shallow_out(alpha * shallow).add_(self.deep_out(kept_deep)))


class ConcatenatedSkip(nn.Module):
    """The plain U-Net skip that `SpatialFusion` replaces."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.out = nn.Conv2d(2 * width, width, 1)

    def forward(self, shallow: Tensor, deep: Tensor) -> Tensor:
        return self.out(torch.cat([shallow, deep], 1))


class MultiScaleBottleneck(nn.Module):
    """Section 3.3: dilations 2, 4 and 8 and the global mean, weighed by squeeze and excitation."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.norm = ActivatedNorm(groups, width)
        self.dilated = nn.ModuleList(
            nn.Conv2d(width, width // 4, 3, padding=rate, dilation=rate) for rate in (2, 4, 8)
        )
        self.overall = nn.Conv2d(width, width // 4, 1)
        self.excite = ChannelAttention(width)
        self.out = nn.Conv2d(width, width, 1)

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        hidden = self.norm(features)
        scales = [convolution(hidden) for convolution in self.dilated]
        overall = self.overall(functional.adaptive_avg_pool2d(hidden, 1))
        scales.append(overall.expand_as(scales[0]).contiguous(memory_format=torch.channels_last))
        return features + self.out(self.excite(functional.silu(torch.cat(scales, 1))))
