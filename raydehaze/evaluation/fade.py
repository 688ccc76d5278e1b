"""FADE (Choi, You and Bovik, 2015), as the authors' program computes it. Lower is less fog."""

import functools
import math

import numpy as np
import torch
from torch import Tensor

from raydehaze.evaluation.scene_statistics import correlate, normalise, published, with_edges
from raydehaze.imaging.files import Pixels

_PATCH, _AREA, _LEAST_SIDE = 8, 64, 16
_BAND_PIXELS = 1 << 17  # A band's maps stay in cache.
_GREY = (0.298936021293775, 0.587043074451121, 0.114020904255103)
_NOISE = (255 * 9.225496406318721e-4, 255 * 8.969246659629488e-4, 255 * 2.069284034165411e-4)


def fade(pixels: Pixels) -> float | None:
    """None for an image under 16 pixels a side, or one that is all black."""
    height, width = (side - side % _PATCH for side in pixels.shape[:2])
    if min(height, width) < _LEAST_SIDE:
        return None
    planes = torch.from_numpy(np.ascontiguousarray(pixels[:height, :width].transpose(2, 0, 1)))
    step = max(_PATCH, _BAND_PIXELS // width // _PATCH * _PATCH)
    bands = [range(top, min(top + step, height)) for top in range(0, height, step)]
    grey = torch.cat([_rounded_grey(planes[:, rows.start : rows.stop]) for rows in bands])
    structure = torch.cat([_structure(grey, rows) for rows in bands], 1)
    colour = torch.cat([_colour(planes[:, rows.start : rows.stop]) for rows in bands], 1)
    entropy = torch.cat([_entropy(grey[rows.start : rows.stop]) for rows in bands])
    features = torch.cat([structure, _contrast_energy(planes, bands), entropy[None], colour])
    features = features.flatten(1).T.log1p().double()
    if not len(features := features[features.sum(1).isfinite()]):
        return None
    spread = features.var(1)
    fog_free, foggy = (_distance(features, spread, name) for name in ("fade_fogfree", "fade_foggy"))
    return fog_free / (foggy + 1)


def _rounded_grey(planes: Tensor) -> Tensor:
    red, green, blue = planes.double()
    return (red * _GREY[0]).add_(green, alpha=_GREY[1]).add_(blue, alpha=_GREY[2]).add_(0.5).byte()


def _sums(image: Tensor) -> Tensor:
    """Over each patch."""
    rows = image.unflatten(0, (-1, _PATCH)).sum(1)
    return (rows.view(-1, _PATCH) @ rows.new_ones(_PATCH)).view(len(rows), -1)


def _variance(values: Tensor, count: Tensor | int = _AREA) -> Tensor:
    """Of each patch's `count` values, the others being zero. One value has none; none has NaN."""
    deviations = (_sums(values * values) - _sums(values).square() / count).clamp_min(0)
    return deviations / torch.as_tensor(count - 1).clamp_min(1)


def _structure(grey: Tensor, rows: range) -> Tensor:
    """Features 1 to 5."""
    if rows.start:
        normal, mean, deviation = normalise(with_edges(grey, range(rows.start - 1, rows.stop)))
        above, normal, mean, deviation = normal[:-1], normal[1:], mean[1:], deviation[1:]
    else:  # Above the first row is the last.
        normal, mean, deviation = normalise(with_edges(grey, rows))
        last = normalise(with_edges(grey, range(len(grey) - 1, len(grey))))[0]
        above = torch.cat([last, normal[:-1]])
    product = normal * above
    positive, negative = product.clamp_min(0), product.clamp_max(0)
    return torch.stack(
        [
            _variance(normal),
            _variance(positive, _AREA + _sums(negative.sign())),  # A zero counts on both sides.
            _variance(negative, _AREA - _sums(positive.sign())),
            _sums(deviation) / _AREA,
            _sums(deviation / mean) / _AREA,
        ]
    )


def _opponents(planes: Tensor) -> tuple[Tensor, Tensor]:
    """Blue-yellow and red-green."""
    red, green, blue = planes
    return torch.lerp(red, green, 0.5).sub_(blue), red - green


def _colour(planes: Tensor) -> Tensor:
    """Features 10 to 12."""
    red, green, blue = planes = planes.float()
    darkest, brightest = red.minimum(green).minimum(blue), red.maximum(green).maximum(blue)
    saturation = (brightest - darkest).div_(brightest.clamp_min_(1))
    yellow, redness = _opponents(planes)
    cast = torch.hypot(_sums(yellow), _sums(redness)) / _AREA
    colourfulness = (_variance(yellow) + _variance(redness)).sqrt() + 0.3 * cast
    return torch.stack([_sums(darkest) / (255 * _AREA), _sums(saturation) / _AREA, colourfulness])


@functools.cache
def _second_derivative() -> Tensor:
    """20 taps, reversed for correlating."""
    places, sigma = torch.arange(20, dtype=torch.double) - 9.75, 3.25
    taps = (places**2 / sigma**4 - 1 / sigma**2) * (-(places**2) / (2 * sigma**2)).softmax(0)
    taps -= taps.mean()
    return (taps / (places**2 * taps / 2).sum()).flip(0).float()


def _contrast_energy(planes: Tensor, bands: list[range]) -> Tensor:
    """Features 6 to 8."""
    # The program pads with copies of the first and last ten lines, in their own order.
    for dim in (1, 2):
        planes = torch.cat([planes.narrow(dim, 1, 9), planes, planes.narrow(dim, -10, 10)], dim)
    taps, responses = _second_derivative(), list[list[Tensor]]()
    for rows in bands:
        red, green, blue = part = planes[:, rows.start : rows.stop + 19].float()
        grey = (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)
        responses.append([])
        for channel in (grey, *_opponents(part)):
            down, across = correlate(channel[:, 9:-10], taps, 0), correlate(channel[9:-10], taps, 1)
            responses[-1].append(down.mul_(down).addcmul_(across, across).sqrt_())
    features = []
    for parts, noise in zip(zip(*responses, strict=True), _NOISE, strict=True):
        peak = max(1e-20, *(part.max().item() for part in parts))
        energies = (part.div_(part + 0.1 * peak).mul_(peak).sub_(noise).relu_() for part in parts)
        features.append(torch.cat([_sums(energy) for energy in energies]) / _AREA)
    return torch.stack(features)


def _entropy(grey: Tensor) -> Tensor:
    """Feature 9, from each sorted value's place in its run of equal values."""
    patches = grey.numpy().reshape(-1, _PATCH, grey.shape[1] // _PATCH, _PATCH).swapaxes(1, 2)
    ordered = np.sort(patches.astype(np.int32, order="C").reshape(-1, _AREA)).astype(np.uint8)
    repeats = np.ascontiguousarray(ordered.T)
    places = np.zeros(repeats.shape, np.uint8)
    for index, is_same in enumerate((repeats[1:] == repeats[:-1]).view(np.uint8)):
        np.multiply(places[index] + 1, is_same, out=places[index + 1])
    # A run of n adds n log n, one term for each of its values.
    counts = np.arange(1, _AREA + 1)
    terms = np.diff(counts * np.log2(counts), prepend=0).astype(np.float32)
    bits = math.log2(_AREA) - terms.take(places).sum(0) / _AREA
    return torch.from_numpy(bits).clamp_min(0).view(len(patches), -1)


def _distance(features: Tensor, spread: Tensor, model: str) -> float:
    """The program adds a patch's `spread` to every entry of the covariance: a rank-one update."""
    mean, covariance = published(model)
    precision, gaps = covariance.inverse(), mean - features
    weighted = gaps @ precision
    correction = spread * weighted.sum(1).square() / (1 + spread * precision.sum())
    return (2 * ((weighted * gaps).sum(1) - correction)).clamp_min(0).sqrt().mean().item()
