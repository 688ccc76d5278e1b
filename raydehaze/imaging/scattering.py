"""The haze model: I = J t + A (1 - t), with t = exp(-density * distance), and then a camera."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raydehaze.config.weather import Weather
from raydehaze.imaging.fields import Field, fractal, resample
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.scenery import guess_depth

_NEAREST, _FARTHEST = 0.25, 1.75  # A relative depth map is laid over this range.
SMOKE_DEPTH = np.full((1, 1), 0.65, np.float32)  # It is alike at every distance.
_BLUE_TO_DUST = np.array([-1.0, -0.1, 0.9])
_THICKER_IN_BLUE = 1.8  # Fine, blue haze scatters short waves more. This is per unit of tint.
_OTHER_HUES = 0.3  # The spread towards green or purple, per unit of tint.
_DUSK_DIMMING, _DUSK_TINT = (0.4, 0.75), 2
_UNEVEN_LIGHT = 0.13  # Of the unevenness of the density.
_GAMMA = 2.2
_JPEG_QUALITIES = (55, 96)
_BAND_ROWS = 256


@dataclass(frozen=True)
class _Kind:
    """Where in the weather's ranges a kind of haze lies."""

    density_peak: float  # 1 draws evenly from the range, and more favours its middle.
    usual_brightness: float
    tint: tuple[float, float, float]  # The least, the usual and the most.
    blueness: tuple[float, float, float]
    unevenness: tuple[float, float]


_DISTANT = _Kind(1, 0.8, (0, 0, 1.1), (-2, 0.2, 1.2), (0, 0.2))
_SMOKE = _Kind(3, 0.45, (0.1, 0.65, 1.1), (-0.6, 1.2, 2.4), (0.2, 1))


@dataclass(frozen=True)
class Haze:
    density: float
    airlight: tuple[float, ...]  # RGB, from 0 to 1.
    blueness: float  # Below 0 it is dust.
    unevenness: float
    is_distant: bool
    is_linear: bool
    noise: float
    jpeg_quality: int | None

    @classmethod
    def draw(cls, weather: Weather, random: np.random.Generator) -> "Haze":
        is_distant, is_dusk, is_linear, is_damaged = (
            random.random(4) < (weather.distant, weather.dusk, weather.linear, weather.jpeg)
        ).tolist()
        kind = _DISTANT if is_distant else _SMOKE
        tint = weather.tint * (_DUSK_TINT if is_dusk else 1) * random.triangular(*kind.tint)
        blueness = tint * random.triangular(*kind.blueness)
        colour = 1 + blueness * _BLUE_TO_DUST + tint * random.normal(0, _OTHER_HUES, 3)
        daylight = random.uniform(*_DUSK_DIMMING) if is_dusk else 1.0
        low, high = weather.airlight
        brightness = low + (high - low) * random.triangular(0, kind.usual_brightness, 1)
        airlight = daylight * brightness * colour / colour.max()
        thin, dense = weather.density
        return cls(
            density=thin + (dense - thin) * random.beta(kind.density_peak, kind.density_peak),
            airlight=tuple(airlight.clip(0, 1).tolist()),
            blueness=blueness,
            unevenness=weather.unevenness * random.uniform(*kind.unevenness),
            is_distant=is_distant,
            is_linear=is_linear,
            noise=random.uniform(0, weather.noise),
            jpeg_quality=int(random.integers(*_JPEG_QUALITIES)) if is_damaged else None,
        )


def add_haze(
    clear: Pixels, haze: Haze, random: np.random.Generator, depth: Field | None = None
) -> Pixels:
    """`depth` is from 0 at the nearest to 1 at the farthest. By default it is guessed."""
    if depth is None:
        depth = guess_depth(clear, random) if haze.is_distant else SMOKE_DEPTH
    return photograph(Veil.over(clear.shape, haze, depth, random).cover(clear), haze, random)


@dataclass(frozen=True)
class Veil:
    """A haze, laid out over one picture."""

    haze: Haze
    thickness: Field  # The optical depth, -ln t.
    glow: Field  # What the airlight is multiplied by.

    @classmethod
    def over(
        cls, size: tuple[int, ...], haze: Haze, depth: Field, random: np.random.Generator
    ) -> "Veil":
        distance = (_NEAREST + (_FARTHEST - _NEAREST) * resample(depth, size)).clip(0)
        patches, wisps = (
            haze.unevenness * fractal(size, random, (3, 3), octaves=4, roughness=roughness)
            for roughness in (0.35, 0.55)
        )
        glow = np.exp(_UNEVEN_LIGHT * (patches + wisps))  # Thick smoke catches more light.
        return cls(haze, np.asarray(haze.density * distance * np.exp(patches), np.float32), glow)

    def cover(self, clear: Pixels) -> Pixels:
        haze, hazy = self.haze, np.empty_like(clear)
        gamma = _GAMMA if haze.is_linear else 1
        light = (np.linspace(0, 1, 256) ** gamma).astype(np.float32)
        rates = np.exp(_THICKER_IN_BLUE * max(haze.blueness, 0) * _BLUE_TO_DUST).tolist()
        glow = self.glow**gamma
        for channel, (colour, rate) in enumerate(zip(haze.airlight, rates, strict=True)):
            airlight, transmission = colour**gamma * glow, np.exp(-rate * self.thickness)
            mixed = airlight + (light.take(clear[..., channel]) - airlight) * transmission
            hazy[..., channel] = _levels(255 * mixed.clip(0) ** (1 / gamma))
        return hazy


def photograph(scene: Pixels, haze: Haze, random: np.random.Generator) -> Pixels:
    """With the sensor's noise and the file's compression."""
    photo = scene.copy()
    for top in range(0, len(scene), _BAND_ROWS) if haze.noise else ():
        band = photo[top : top + _BAND_ROWS]
        # Shot noise grows with the light, over a floor of read noise.
        spread = haze.noise * np.sqrt(0.1 + band * np.float32(0.9 / 255))
        band[:] = _levels(band + spread * random.standard_normal(band.shape, np.float32))
    if haze.jpeg_quality is None:
        return photo
    Image.fromarray(photo).save(file := io.BytesIO(), "JPEG", quality=haze.jpeg_quality)
    return np.asarray(Image.open(file))


def _levels(values: NDArray[Any]) -> NDArray[Any]:
    return values.round().clip(0, 255)
