"""Depthwise convolution that stays on the CPU's vectorised kernels, or on ours for a GPU.

oneDNN falls back to scalar code for a dilated kernel with wide padding, and for the weight
gradient of any kernel above 3x3. Both can be written as convolutions that it does vectorise.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from raydehaze.layers.channels import wants_cpu_kernels
from raydehaze.layers.kernels import wants_gpu_kernels


class DepthwiseConv(nn.Conv2d):
    """A same-size depthwise convolution."""

    def __init__(self, channels: int, size: int, dilation: int = 1, bias: bool = True) -> None:
        padding = size // 2 * dilation
        super().__init__(
            channels, channels, size, padding=padding, dilation=dilation, groups=channels, bias=bias
        )

    def forward(self, features: Tensor) -> Tensor:
        if wants_gpu_kernels(features):
            from raydehaze.layers.kernels.depthwise import depthwise

            return depthwise(features, self.weight, self.bias, self.dilation[0])
        if self.kernel_size[0] <= 3 or not wants_cpu_kernels(features):
            return super().forward(features)
        weight = self.weight.to(features.dtype)
        bias = None if self.bias is None else self.bias.to(features.dtype)
        return _LargeKernel.apply(features, weight, bias, self.dilation[0])


def _convolve(features: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    margin = weight.shape[-1] // 2 * dilation
    if dilation > 1:
        features, margin = functional.pad(features, [margin] * 4), 0
    return functional.conv2d(features, weight, bias, 1, margin, dilation, len(weight))


class _LargeKernel(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, features: Tensor, weight: Tensor, bias: Tensor | None, dilation: int
    ) -> Tensor:
        context.save_for_backward(features, weight)
        context.dilation = dilation
        return _convolve(features, weight, bias, dilation)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        features, weight = context.saved_tensors
        dilation, channels = context.dilation, len(weight)
        margin = weight.shape[-1] // 2 * dilation
        # The weight gradient is the input convolved with the output gradient as one huge kernel.
        per_sample = [
            functional.conv2d(sample, kernel[:, None], None, dilation, margin, 1, channels)
            for sample, kernel in zip(features.split(1), gradient, strict=True)
        ]
        return (
            _convolve(gradient, weight.flip(2, 3), None, dilation),
            torch.cat(per_sample).sum(0).unsqueeze(1),
            gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None,
            None,
        )
