"""Same-size depthwise convolution and its gradients. Sums are fp32, and in a fixed order."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_CHANNELS, _PIXELS = 32, 128  # One program's tile.
_SUMMED_TILE, _SUMMED_PIXELS = 32, 1024
_SIZES = ["pixels", "height", "width"]  # One compilation serves every image.
_NAMESPACE = __name__.partition(".")[0]  # A registered model's copy has its own.


@triton.jit
def _neighbours(
    features: tl.tensor,
    pixel: tl.tensor,
    channel: tl.tensor,
    down: tl.tensor,
    across: tl.tensor,
    pixels: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
) -> tl.tensor:
    """The values at an offset from each pixel, with zeros outside the image."""
    row, column = pixel // width % height + down, pixel % width + across
    inside = (pixel < pixels) & (row >= 0) & (row < height) & (column >= 0) & (column < width)
    places = features + (pixel + down * width + across) * channels + channel
    return tl.load(places, inside & (channel < channels), 0).to(tl.float32)


@triton.jit(do_not_specialize=_SIZES)
def _convolve(
    features: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    output: tl.tensor,
    pixels: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
    size: tl.constexpr,
    dilation: tl.constexpr,
    tile_pixels: tl.constexpr,
    tile_channels: tl.constexpr,
) -> None:
    pixel = tl.program_id(0) * tile_pixels + tl.arange(0, tile_pixels)[:, None]
    channel = tl.program_id(1) * tile_channels + tl.arange(0, tile_channels)[None, :]
    total = tl.zeros((tile_pixels, tile_channels), tl.float32)
    for row in range(size):
        for column in tl.static_range(size):
            down, across = (row - size // 2) * dilation, (column - size // 2) * dilation
            tap = tl.load(taps + (row * size + column) * channels + channel, channel < channels)
            total += tap.to(tl.float32) * _neighbours(
                features, pixel, channel, down, across, pixels, height, width, channels
            )
    if bias is not None:
        total += tl.load(bias + channel, channel < channels)
    tl.store(output + pixel * channels + channel, total, (pixel < pixels) & (channel < channels))


@triton.jit(do_not_specialize=_SIZES)
def _correlate(
    features: tl.tensor,
    gradient: tl.tensor,
    sums: tl.tensor,
    pixels: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
    size: tl.constexpr,
    dilation: tl.constexpr,
    columns: tl.constexpr,
    span: tl.constexpr,
    tile_pixels: tl.constexpr,
    tile_channels: tl.constexpr,
) -> None:
    """One kernel row's gradient, from one span of pixels."""
    part, row = tl.program_id(0) // size, tl.program_id(0) % size
    column = tl.arange(0, columns)[:, None, None]
    channel = tl.program_id(1) * tile_channels + tl.arange(0, tile_channels)[None, None, :]
    down, across = (row - size // 2) * dilation, (column - size // 2) * dilation
    total = tl.zeros((columns, tile_pixels, tile_channels), tl.float32)
    for start in range(0, span, tile_pixels):
        pixel = part * span + start + tl.arange(0, tile_pixels)[None, :, None]
        own = _neighbours(gradient, pixel, channel, 0, 0, pixels, height, width, channels)
        total += own * _neighbours(
            features, pixel, channel, down, across, pixels, height, width, channels
        )
    places = sums + (tl.program_id(0) * size + column) * channels + channel
    tl.store(places, tl.sum(total, 1, keep_dims=True), (column < size) & (channel < channels))


@torch.library.custom_op(f"{_NAMESPACE}::depthwise", mutates_args=())
def depthwise(features: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    features = features.contiguous(memory_format=torch.channels_last)
    output, (count, channels, height, width) = _like(features), features.shape
    pixels = count * height * width
    taps = features.new_empty(*weight.shape[2:], channels).copy_(weight[:, 0].permute(1, 2, 0))
    with torch.cuda.device_of(features):
        _convolve[triton.cdiv(pixels, _PIXELS), triton.cdiv(channels, _CHANNELS)](
            features,
            taps,
            bias,
            output,
            pixels,
            height,
            width,
            channels,
            len(taps),
            dilation,
            _PIXELS,
            _CHANNELS,
        )
    return output


@torch.library.custom_op(f"{_NAMESPACE}::depthwise_weight_gradient", mutates_args=())
def _weight_gradient(features: Tensor, gradient: Tensor, size: int, dilation: int) -> Tensor:
    """Size x size x C."""
    features = features.contiguous(memory_format=torch.channels_last)
    gradient = gradient.contiguous(memory_format=torch.channels_last)
    count, channels, height, width = features.shape
    parts = triton.cdiv(pixels := count * height * width, _SUMMED_PIXELS)
    sums = features.new_empty(parts, size, size, channels, dtype=torch.float32)
    with torch.cuda.device_of(features):
        _correlate[parts * size, triton.cdiv(channels, _CHANNELS)](
            features,
            gradient,
            sums,
            pixels,
            height,
            width,
            channels,
            size,
            dilation,
            triton.next_power_of_2(size),
            _SUMMED_PIXELS,
            _SUMMED_TILE,
            _CHANNELS,
        )
    return sums.sum(0)


@depthwise.register_fake
def _like(features: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(features, memory_format=torch.channels_last)


@_weight_gradient.register_fake
def _like_taps(features: Tensor, gradient: Tensor, size: int, dilation: int) -> Tensor:
    return features.new_empty(size, size, features.shape[1], dtype=torch.float32)


def _keep(ctx: Any, inputs: Any, output: Tensor) -> None:
    features, weight, bias, ctx.dilation = inputs
    ctx.has_bias = bias is not None
    ctx.save_for_backward(features, weight)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
    features, weight = ctx.saved_tensors
    taps = _weight_gradient(features, gradient, weight.shape[-1], ctx.dilation)
    return (
        depthwise(gradient, weight.flip(2, 3), None, ctx.dilation),
        taps.permute(2, 0, 1)[:, None],
        gradient.sum((0, 2, 3), dtype=torch.float32) if ctx.has_bias else None,
        None,
    )


depthwise.register_autograd(_backward, setup_context=_keep)
