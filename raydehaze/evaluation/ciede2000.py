"""The CIEDE2000 colour difference (Sharma, Wu and Dalal, 2005) of sRGB images, under D65."""

import math

import torch
from torch import Tensor

from raydehaze.imaging.files import Pixels

_XYZ_FROM_RGB = (
    (0.412453, 0.357580, 0.180423),
    (0.212671, 0.715160, 0.072169),
    (0.019334, 0.119193, 0.950227),
)
_WHITE = (0.95047, 1.0, 1.08883)
_BAND_PIXELS = 1 << 15  # A band's floats stay in cache.
_DEGREE, _TURN = math.pi / 180, 2 * math.pi


def ciede2000(output: Pixels, clear: Pixels) -> float:
    """The mean over the pixels."""
    first, second = output.reshape(-1, 3), clear.reshape(-1, 3)
    bands = (slice(start, start + _BAND_PIXELS) for start in range(0, len(first), _BAND_PIXELS))
    total = sum(_difference(_lab(first[band]), _lab(second[band])).sum().item() for band in bands)
    return total / len(first)


def _lab(pixels: Pixels) -> tuple[Tensor, Tensor, Tensor]:
    levels = torch.arange(256) / 255
    light = torch.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    matrix = torch.tensor(_XYZ_FROM_RGB) / torch.tensor(_WHITE)[:, None]
    xyz = matrix @ torch.from_numpy(light.numpy().take(pixels.T))
    root = xyz.clamp_min(0.008856).log_().div_(3).exp_()
    x, y, z = torch.where(xyz > 0.008856, root, 7.787 * xyz + 16 / 116)
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def _vividness(chroma: Tensor) -> Tensor:
    seventh = (chroma**3) ** 2 * chroma
    return (seventh / (seventh + 25.0**7)).sqrt()


def _difference(first: tuple[Tensor, ...], second: tuple[Tensor, ...]) -> Tensor:
    (l1, a1, b1), (l2, a2, b2) = first, second
    stretch = 1.5 - _vividness((a1.hypot(b1) + a2.hypot(b2)) / 2) / 2
    a1, a2 = a1 * stretch, a2 * stretch
    c1, c2, h1 = a1.hypot(b1), a2.hypot(b2), b1.atan2(a1)
    turn = (a1 * b2 - a2 * b1).atan2(a1 * a2 + b1 * b2)  # The shorter way between the hues.
    chroma, hue, grey = (c1 + c2) / 2, (h1 + turn / 2) % _TURN, ((l1 + l2) / 2 - 50) ** 2
    bend = (
        1
        - 0.17 * (hue - 30 * _DEGREE).cos()
        + 0.24 * (2 * hue).cos()
        + 0.32 * (3 * hue + 6 * _DEGREE).cos()
        - 0.20 * (4 * hue - 63 * _DEGREE).cos()
    )
    in_lightness = (l2 - l1) / (1 + 0.015 * grey / (20 + grey).sqrt())
    in_chroma = (c2 - c1) / (1 + 0.045 * chroma)
    in_hue = 2 * (c1 * c2).sqrt() * (turn / 2).sin() / (1 + 0.015 * chroma * bend)
    blueness = (-((hue / _DEGREE - 275) / 25).square().clamp_max(50)).exp()
    rotation = -2 * _vividness(chroma) * (60 * _DEGREE * blueness).sin()
    squares = in_lightness**2 + in_chroma**2 + in_hue**2 + rotation * in_chroma * in_hue
    return squares.clamp_min(0).sqrt()
