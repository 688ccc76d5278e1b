"""GroupNorm and SiLU, for inference. Torch gives each group of a whole image to one block."""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

_PARTS, _TILE = 128, 4096  # Programs that share an image's sums, and values in one tile.


@triton.jit
def _channels(
    groups: tl.constexpr, members: tl.constexpr, shape: tl.constexpr
) -> tuple[tl.tensor, ...]:
    group, member = tl.arange(0, shape[1])[None, :, None], tl.arange(0, shape[2])[None, None, :]
    return group, group * members + member, (group < groups) & (member < members)


@triton.jit(do_not_specialize=["pixels"])
def _sum(
    features: tl.tensor,
    sums: tl.tensor,
    pixels: tl.tensor,
    groups: tl.constexpr,
    members: tl.constexpr,
    shape: tl.constexpr,
    parts: tl.constexpr,
) -> None:
    part, image = tl.program_id(0), tl.program_id(1)
    group, channel, is_channel = _channels(groups, members, shape)
    total, squares = tl.zeros(shape, tl.float32), tl.zeros(shape, tl.float32)
    for start in range(part * shape[0], pixels, parts * shape[0]):
        pixel = start + tl.arange(0, shape[0])[:, None, None]
        places = features + (image * pixels + pixel) * (groups * members) + channel
        values = tl.load(places, (pixel < pixels) & is_channel, 0).to(tl.float32)
        total += values
        squares += values * values
    places = sums + (image * parts + part) * 2 * shape[1] + group
    tl.store(places, tl.sum(tl.sum(total, 2, keep_dims=True), 0, keep_dims=True))
    tl.store(places + shape[1], tl.sum(tl.sum(squares, 2, keep_dims=True), 0, keep_dims=True))


@triton.jit(do_not_specialize=["pixels"])
def _normalise(
    features: tl.tensor,
    sums: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    output: tl.tensor,
    eps: tl.tensor,
    pixels: tl.tensor,
    groups: tl.constexpr,
    members: tl.constexpr,
    shape: tl.constexpr,
    parts: tl.constexpr,
) -> None:
    image = tl.program_id(1)
    group, channel, is_channel = _channels(groups, members, shape)
    moments = sums + (image * parts + tl.arange(0, parts)[:, None, None]) * 2 * shape[1] + group
    mean = tl.sum(tl.load(moments), 0, keep_dims=True) / (pixels * members)
    square = tl.sum(tl.load(moments + shape[1]), 0, keep_dims=True) / (pixels * members)
    scale = tl.load(weight + channel, is_channel) * tl.rsqrt(
        tl.maximum(square - mean * mean, 0) + eps
    )
    shift = tl.load(bias + channel, is_channel) - mean * scale
    for start in range(tl.program_id(0) * shape[0], pixels, tl.num_programs(0) * shape[0]):
        pixel = start + tl.arange(0, shape[0])[:, None, None]
        offset = (image * pixels + pixel) * (groups * members) + channel
        inside = (pixel < pixels) & is_channel
        normed = tl.load(features + offset, inside).to(tl.float32) * scale + shift
        tl.store(output + offset, normed * tl.sigmoid(normed), inside)


def activated_norm(features: Tensor, norm: nn.GroupNorm) -> Tensor:
    features = features.contiguous(memory_format=torch.channels_last)
    output, (count, channels, height, width) = torch.empty_like(features), features.shape
    sizes = norm.num_groups, channels // norm.num_groups
    groups, members = map(triton.next_power_of_2, sizes)
    shape = max(1, _TILE // (groups * members)), groups, members
    sums = features.new_empty(count, _PARTS, 2, groups, dtype=torch.float32)
    layout = height * width, *sizes, shape, _PARTS
    with torch.cuda.device_of(features):
        _sum[_PARTS, count](features, sums, *layout)
        _normalise[4 * _PARTS, count](
            features, sums, norm.weight, norm.bias, output, norm.eps, *layout
        )
    return output
