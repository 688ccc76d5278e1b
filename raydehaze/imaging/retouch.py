"""Makes a photo from a collection more like the scenes that haze is met in."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raydehaze.imaging.fields import resample
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import reduce

_USUAL_LEVEL, _DARKEST_AREA = 110, (40, 95)  # In levels.
_EARTHY_SHARE = 0.75
_TOWARDS_GRASS = np.array([0.04, 0.06, -0.2], np.float32)


def everyday(photo: Pixels, strength: float) -> Pixels:
    """Towards the muted colours and plain exposure of a snapshot, by a strength from 0 to 1.

    Collections of photos are vivid and moody. A model would take the tint of haze for such a mood.
    """
    means = photo[::3, ::3].mean((0, 1)) + 8
    balance, saturation = (means.mean() / means) ** (0.7 * strength), 1 - 0.5 * strength
    mixing = np.pad((saturation * np.eye(3) + (1 - saturation) / 3) * balance, [(0, 0), (0, 1)])
    muted = np.asarray(Image.fromarray(photo).convert("RGB", tuple(mixing.flat)))
    return _with_gamma(muted, np.clip(_gamma(means.mean(), _USUAL_LEVEL), 0.6, 2) ** strength)


def lightened(photo: Pixels, level: float) -> Pixels:
    """With a mean of about `level` or more. Black and white stay."""
    gamma = _gamma(photo[::3, ::3].mean(), level)
    return _with_gamma(photo, max(gamma, 0.4)) if gamma < 1 else photo


def _gamma(level: float, wanted: float) -> float:
    before, after = np.log((np.array([level, wanted]) / 255).clip(0.01, 0.9))
    return float(after / before)


def _with_gamma(photo: Pixels, gamma: float) -> Pixels:
    return (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8).take(photo)


def earthy(photo: Pixels, random: np.random.Generator) -> Pixels:
    """The ground is seldom blue or purple, so those colours are mostly the haze's."""
    if random.random() < _EARTHY_SHARE:
        red, green, blue = photo.transpose(2, 0, 1).astype(np.float32, order="C")
        grey, photo = (red + green + blue) / 3, photo.copy()
        photo[..., 1] = green + 0.5 * (grey - green).clip(0)
        photo[..., 2] = blue - 0.7 * (blue - grey).clip(0)
    return scaled(photo, 1 + random.random() ** 2 * _TOWARDS_GRASS)


def daylit(photo: Pixels, random: np.random.Generator) -> Pixels:
    """With no wide, dark area. A model that found nights under bright haze would make them."""
    areas = Image.fromarray(photo).convert("L").resize((4, 4), Image.Resampling.BILINEAR)
    levels = np.asarray(areas, np.float32)
    lacking = (random.uniform(*_DARKEST_AREA) - levels).clip(0)
    if not lacking.any():
        return photo
    # Most of the light comes as exposure. What is quite black needs some added.
    more = (0.8 * lacking / (levels + 8)).clip(0, 2)
    added = (lacking - more * levels).clip(0)
    more, added = (resample(each, photo.shape)[..., None] for each in (more, added))
    lit = photo * (1 + more) / (1 + photo * more / 255)
    return np.asarray(lit + added * (1 - lit / 255) + 0.5).clip(0, 255).astype(np.uint8)


def mosaic(photo: Pixels) -> Pixels:
    """Four mirrored copies at half the size, which have the fine detail of a wider view."""
    small = reduce(photo, 2)
    margins = [(0, whole - part) for whole, part in zip(photo.shape, small.shape, strict=True)]
    return np.pad(small, margins, "symmetric")


def scaled(photo: Pixels, gains: NDArray[np.float32]) -> Pixels:
    """With a gain for each colour."""
    curves = (gains[:, None] * np.arange(256)).round().clip(0, 255).astype(int)
    return np.asarray(Image.fromarray(photo).point(curves.ravel().tolist()))
