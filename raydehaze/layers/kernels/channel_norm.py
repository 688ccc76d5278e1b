"""LayerNorm over each pixel's channels. Torch gives every pixel a whole block of threads."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_TILE = 4096  # Values in one program.


@triton.jit
def _tile(
    pixels: tl.tensor, channels: tl.constexpr, rows: tl.constexpr, columns: tl.constexpr
) -> tuple[tl.tensor, ...]:
    pixel = tl.program_id(0) * rows + tl.arange(0, rows)[:, None]
    channel = tl.arange(0, columns)[None, :]
    return pixel * channels + channel, channel, (pixel < pixels) & (channel < channels)


@triton.jit
def _standardise(
    places: tl.tensor, inside: tl.tensor, eps: tl.tensor, channels: tl.constexpr
) -> tuple[tl.tensor, ...]:
    values = tl.load(places, inside, 0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values, 1, keep_dims=True) / channels, 0)
    scale = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / channels + eps)
    return centred * scale, scale


@triton.jit(do_not_specialize=["pixels"])
def _forward(
    features: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    output: tl.tensor,
    eps: tl.tensor,
    pixels: tl.tensor,
    channels: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    offset, channel, inside = _tile(pixels, channels, rows, columns)
    normed, _ = _standardise(features + offset, inside, eps, channels)
    normed *= tl.load(weight + channel, channel < channels)
    tl.store(output + offset, normed + tl.load(bias + channel, channel < channels), inside)


@triton.jit(do_not_specialize=["pixels"])
def _backward(
    features: tl.tensor,
    weight: tl.tensor,
    gradient: tl.tensor,
    output: tl.tensor,
    sums: tl.tensor,
    eps: tl.tensor,
    pixels: tl.tensor,
    channels: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    offset, channel, inside = _tile(pixels, channels, rows, columns)
    normed, scale = _standardise(features + offset, inside, eps, channels)
    given = tl.load(gradient + offset, inside, 0).to(tl.float32)
    weighted = given * tl.load(weight + channel, channel < channels, 0)
    along = normed * tl.sum(weighted * normed, 1, keep_dims=True)
    removed = (along + tl.sum(weighted, 1, keep_dims=True)) / channels
    tl.store(output + offset, (weighted - removed) * scale, inside)
    places = sums + tl.program_id(0) * 2 * channels + channel
    tl.store(places, tl.sum(given * normed, 0, keep_dims=True), channel < channels)
    tl.store(places + channels, tl.sum(given, 0, keep_dims=True), channel < channels)


def _tiling(features: Tensor) -> tuple[int, tuple[int, int, int, int]]:
    """How many programs, and the kernels' last arguments."""
    channels = features.shape[1]
    pixels, columns = features.numel() // channels, triton.next_power_of_2(channels)
    rows = max(1, _TILE // columns)
    return triton.cdiv(pixels, rows), (pixels, channels, rows, columns)


class ChannelNormFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        features = features.contiguous(memory_format=torch.channels_last)
        output, (programs, sizes) = torch.empty_like(features), _tiling(features)
        with torch.cuda.device_of(features):
            _forward[programs,](features, weight, bias, output, eps, *sizes)
        context.save_for_backward(features, weight)
        context.eps = eps
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        features, weight = context.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        output, (programs, sizes) = torch.empty_like(features), _tiling(features)
        sums = weight.new_empty(programs, 2, len(weight))
        _backward[programs,](features, weight, gradient, output, sums, context.eps, *sizes)
        for_weight, for_bias = sums.sum(0)
        return output, for_weight, for_bias, None
