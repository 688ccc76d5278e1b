"""Work across the channels of each pixel, kept on the CPU's vectorised kernels.

In channels-last, torch reduces and broadcasts over a few bf16 channels with scalar code. As a 1x1
convolution, or after a transpose, the same work is several times as fast.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from raydehaze.layers.kernels import wants_gpu_kernels

_VECTOR = 32  # bf16 values in one AVX-512 register.


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels of NxCxHxW. The permutes are free in channels-last."""

    def forward(self, features: Tensor) -> Tensor:
        if wants_gpu_kernels(features) and not torch.compiler.is_compiling():  # It fuses its own.
            from raydehaze.layers.kernels.channel_norm import ChannelNormFunction

            return ChannelNormFunction.apply(features, self.weight, self.bias, self.eps)
        normed = super().forward(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return normed.to(features.dtype)  # CUDA's autocast gives fp32, which would spread.


class ExactConv(nn.Conv2d):
    """Stays in fp32 under autocast. Next to pixels, bf16's eight bits are what shows most."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return super().forward(features.float())


def wants_cpu_kernels(features: Tensor) -> bool:
    """False in a trace too, so that exported graphs and counted MACs are the plain network's."""
    return features.device.type == "cpu" and not torch.jit.is_tracing()


def _is_narrow(features: Tensor) -> bool:
    return wants_cpu_kernels(features) and features.shape[1] < _VECTOR


def channel_mean(features: Tensor) -> Tensor:
    """NxCxHxW to NxHxW."""
    if not _is_narrow(features):
        return features.mean(1)
    channels = features.shape[1]
    return functional.conv2d(features, features.new_ones(1, channels, 1, 1))[:, 0] / channels


def channel_peak(features: Tensor) -> Tensor:
    """NxCxHxW to NxHxW."""
    if not wants_cpu_kernels(features):
        return features.amax(1)
    if not features.requires_grad:
        return features.contiguous().amax(1)
    # Pooling keeps the winner's index, where the gradient of `amax` searches for it again.
    pixels = features.permute(0, 2, 3, 1)
    return functional.adaptive_max_pool1d(pixels.flatten(1, 2), 1).view(pixels.shape[:3])


def spread(values: Tensor, channel: int, like: Tensor) -> Tensor:
    """One channel of `values`, in the form that is quickest to multiply `like` by."""
    if not _is_narrow(like):
        return values[:, channel : channel + 1]
    picks = values.new_zeros(like.shape[1], values.shape[1], 1, 1)
    picks[:, channel] = 1
    return functional.conv2d(values, picks)
