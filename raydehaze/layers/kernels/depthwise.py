"""Same-size depthwise convolution and its gradients. Sums are fp32, and in a fixed order.

A program takes a strip of rows that lie one dilation apart, so each row that it loads serves
several of them.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

_SIZES = ["height", "width"]  # One compilation serves every image.
_NAMESPACE = __name__.partition(".")[0]  # A registered model's copy has its own.


class _Tile(NamedTuple):
    rows: int
    columns: int
    channels: int
    warps: int
    strips: int = 1  # That one program sums.


_CONVOLVED = {3: _Tile(4, 32, 32, 4), 5: _Tile(4, 32, 32, 4), 7: _Tile(4, 32, 32, 4)}
_CORRELATED = {3: _Tile(4, 32, 32, 4, 8), 5: _Tile(4, 32, 32, 4, 8), 7: _Tile(4, 32, 32, 4, 8)}


@triton.jit
def _locate(
    part: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
    dilation: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
    depth: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Where a part's image starts, and its first row, its columns and its channels."""
    across, down = tl.cdiv(width, columns), tl.cdiv(height, rows * dilation) * dilation
    image, band = part // (across * down), part // across % down
    row = band // dilation * (rows * dilation) + band % dilation
    column = part % across * columns + tl.arange(0, columns)[:, None]
    channel = tl.program_id(1) * depth + tl.arange(0, depth)[None, :]
    return image * height * width * channels, row, column, channel


@triton.jit
def _strip(
    image: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    channel: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
    dilation: tl.constexpr,
    count: tl.constexpr,
) -> tl.tuple:
    """A tuple of rows, with zeros outside the image."""
    inside = (column >= 0) & (column < width) & (channel < channels)
    places = image + (row * width + column) * channels + channel
    strip: tl.tuple = ()
    for step in tl.static_range(count):
        has_row = (row + step * dilation >= 0) & (row + step * dilation < height)
        values = tl.load(places + step * dilation * width * channels, inside & has_row, 0)
        strip += (values.to(tl.float32),)
    return strip


@triton.jit
def _zeros(count: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr) -> tl.tuple:
    zeros: tl.tuple = ()
    for _ in tl.static_range(count):
        zeros += (tl.zeros((columns, depth), tl.float32),)
    return zeros


@triton.jit
def _slide(
    totals: tl.tuple, strip: tl.tuple, factors: tl.tuple, count: tl.constexpr, length: tl.constexpr
) -> tl.tuple:
    """Adds `factors[j] * strip[i + j]`, for every j, to `totals[i]`."""
    sums: tl.tuple = ()
    for i in tl.static_range(count):
        total = totals[i]
        for j in tl.static_range(length):
            total += factors[j] * strip[i + j]
        sums += (total,)
    return sums


@triton.jit(do_not_specialize=_SIZES)
def _convolve(
    features: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    output: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
    size: tl.constexpr,
    dilation: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    start, row, column, channel = _locate(
        tl.program_id(0), height, width, channels, dilation, rows, columns, depth
    )
    totals, top = _zeros(rows, columns, depth), row - size // 2 * dilation
    for tap in range(size):
        shifted = column + (tap - size // 2) * dilation
        strip = _strip(
            features + start,
            top,
            shifted,
            channel,
            height,
            width,
            channels,
            dilation,
            rows + size - 1,
        )
        # In the strip's own shape, or Triton would move them through shared memory.
        same = tap + tl.zeros((columns, 1), tl.int32)
        factors = _strip(taps, 0, same, channel, size, size, channels, 1, size)
        totals = _slide(totals, strip, factors, rows, size)
    places = output + start + (row * width + column) * channels + channel
    inside = (column < width) & (channel < channels)
    for step in tl.static_range(rows):
        total = totals[step]
        if bias is not None:
            total += tl.load(bias + channel, channel < channels)
        has_row = row + step * dilation < height
        tl.store(places + step * dilation * width * channels, total, inside & has_row)


@triton.jit(do_not_specialize=_SIZES)
def _correlate(
    features: tl.tensor,
    gradient: tl.tensor,
    sums: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
    size: tl.constexpr,
    dilation: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
    depth: tl.constexpr,
    strips: tl.constexpr,
) -> None:
    """One kernel column's gradient, from one part of an image."""
    part, tap = tl.program_id(0) // size, tl.program_id(0) % size
    start, first, column, channel = _locate(
        part, height, width, channels, dilation, strips * rows, columns, depth
    )
    totals, shifted = _zeros(size, columns, depth), column + (tap - size // 2) * dilation
    for row in range(first, tl.minimum(first + strips * rows * dilation, height), rows * dilation):
        top = row - size // 2 * dilation
        strip = _strip(
            features + start,
            top,
            shifted,
            channel,
            height,
            width,
            channels,
            dilation,
            rows + size - 1,
        )
        own = _strip(
            gradient + start, row, column, channel, height, width, channels, dilation, rows
        )
        totals = _slide(totals, strip, own, size, rows)
    for step in tl.static_range(size):
        places = sums + ((part * size + step) * size + tap) * channels + channel
        tl.store(places, tl.sum(totals[step], 0, keep_dims=True), channel < channels)


def _tiling(
    features: Tensor, size: int, dilation: int, tile: _Tile
) -> tuple[int, int, tuple[int, ...]]:
    """How many parts of the pixels and of the channels, and the kernels' sizes."""
    count, channels, height, width = features.shape
    bands = triton.cdiv(height, tile.strips * tile.rows * dilation) * dilation
    sizes = height, width, channels, size, dilation, tile.rows, tile.columns, tile.channels
    parts = count * bands * triton.cdiv(width, tile.columns)
    return parts, triton.cdiv(channels, tile.channels), sizes


@torch.library.custom_op(f"{_NAMESPACE}::depthwise", mutates_args=())
def depthwise(features: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    features = features.contiguous(memory_format=torch.channels_last)
    output, size = _like(features), weight.shape[-1]
    taps = features.new_empty(size, size, len(weight)).copy_(weight[:, 0].permute(1, 2, 0))
    parts, slices, sizes = _tiling(features, size, dilation, tile := _CONVOLVED[size])
    with torch.cuda.device_of(features):
        _convolve[parts, slices](features, taps, bias, output, *sizes, num_warps=tile.warps)
    return output


@torch.library.custom_op(f"{_NAMESPACE}::depthwise_weight_gradient", mutates_args=())
def _weight_gradient(features: Tensor, gradient: Tensor, size: int, dilation: int) -> Tensor:
    """Size x size x C."""
    features = features.contiguous(memory_format=torch.channels_last)
    gradient = gradient.contiguous(memory_format=torch.channels_last)
    parts, slices, sizes = _tiling(features, size, dilation, tile := _CORRELATED[size])
    sums = features.new_empty(parts, size, size, features.shape[1], dtype=torch.float32)
    with torch.cuda.device_of(features):
        _correlate[parts * size, slices](
            features, gradient, sums, *sizes, tile.strips, num_warps=tile.warps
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
