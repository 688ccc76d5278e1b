"""The atmospheric scattering model, I = J t + A (1 - t), with t = exp(-density * depth)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raydehaze.errors import UserError
from raydehaze.imaging.files import Pixels

Field = NDArray[np.float32]  # HxW

_NEAREST, _FARTHEST = 0.25, 1.75  # A relative depth map is laid over this range.
_BAND_ROWS = 256


@dataclass(frozen=True)
class Weather:
    """The ranges that each image's haze is drawn from."""

    density: tuple[float, float] = (0.5, 1.3)
    tint: float = 0.04  # Each channel of the airlight departs from grey by up to this.
    unevenness: float = 0.2  # The density varies over the image by up to this share.
    noise: float = 1.5  # The sensor's standard deviation at white is up to this many levels.

    def __post_init__(self) -> None:
        if not 0 <= self.density[0] <= self.density[1] <= 10:
            raise UserError("The density must be LOW HIGH, in that order, from 0 to 10.")
        for name, most in (("tint", 0.5), ("unevenness", 1), ("noise", 50)):
            if not 0 <= getattr(self, name) <= most:
                raise UserError(f"The {name} must be from 0 to {most}, not {getattr(self, name)}.")


@dataclass(frozen=True)
class Haze:
    density: float
    airlight: tuple[float, ...]  # RGB, from 0 to 1.
    unevenness: float
    noise: float

    @classmethod
    def draw(cls, weather: Weather, random: np.random.Generator) -> "Haze":
        airlight = random.uniform(0.75, 0.95) + random.uniform(-weather.tint, weather.tint, 3)
        density, noise = random.uniform(*weather.density), random.uniform(0, weather.noise)
        return cls(density, tuple(airlight.clip(0, 1).tolist()), weather.unevenness, noise)


def add_haze(
    clear: Pixels, haze: Haze, random: np.random.Generator, depth: Field | None = None
) -> Pixels:
    """`depth` is from 0 at the nearest to 1 at the farthest. By default it is smooth and random."""
    size = clear.shape[:2]
    if depth is None:
        distance = 1 + 0.4 * _smooth_field(size, 3, random)
    else:
        distance = _NEAREST + (_FARTHEST - _NEAREST) * resample(depth, size)
    patches = (1 + haze.unevenness * _smooth_field(size, 6, random)).clip(0)
    transmission = np.exp(-haze.density * distance.clip(0) * patches)[..., None]
    airlight, hazy = 255 * np.array(haze.airlight, np.float32), np.empty_like(clear)
    for top in range(0, len(clear), _BAND_ROWS):
        band = slice(top, top + _BAND_ROWS)
        light = airlight + (clear[band] - airlight) * transmission[band]
        if haze.noise:  # Shot noise grows with the light, over a floor of read noise.
            spread = haze.noise * np.sqrt(0.1 + 0.9 * light / 255)
            light += spread * random.standard_normal(light.shape, np.float32)
        hazy[band] = light.round().clip(0, 255)
    return hazy


def resample(field: Field, size: tuple[int, ...]) -> Field:
    return np.asarray(Image.fromarray(field).resize((size[1], size[0]), Image.Resampling.BICUBIC))


def _smooth_field(size: tuple[int, ...], knots: int, random: np.random.Generator) -> Field:
    """From about -1 to 1."""
    return resample(random.uniform(-1, 1, (knots, knots)).astype(np.float32), size)
