"""Colour spaces for Nx3xHxW RGB tensors in [0, 1]."""

from collections.abc import Callable

import torch
from torch import Tensor


def _luma_and_differences(rgb: Tensor, blue_gain: float, red_gain: float) -> Tensor:
    red, green, blue = rgb.unbind(1)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    return torch.stack([luma, blue_gain * (blue - luma) + 0.5, red_gain * (red - luma) + 0.5], 1)


def to_ycbcr(rgb: Tensor) -> Tensor:
    """Full-range BT.601, with chroma centred on 0.5."""
    return _luma_and_differences(rgb, 1 / 1.772, 1 / 1.402)


def to_yuv(rgb: Tensor) -> Tensor:
    """BT.470 YUV, with chroma centred on 0.5."""
    return _luma_and_differences(rgb, 0.436 / 0.886, 0.615 / 0.701)


def to_hsv(rgb: Tensor) -> Tensor:
    """Hue, saturation and value, each in [0, 1]."""
    value, strongest = rgb.max(1, keepdim=True)
    chroma = value - rgb.amin(1, keepdim=True)
    lead = (rgb.roll(-1, 1) - rgb.roll(1, 1)).gather(1, strongest)
    hue = (lead / chroma.clamp_min(1e-8) + 2 * strongest) / 6 % 1
    return torch.cat([hue * (chroma > 0), chroma / value.clamp_min(1e-8), value], 1)


FROM_RGB: dict[str, Callable[[Tensor], Tensor]] = {
    "rgb": lambda rgb: rgb,
    "ycbcr": to_ycbcr,
    "yuv": to_yuv,
    "hsv": to_hsv,
}
