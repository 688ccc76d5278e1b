"""Varies a pair's haze and light, so that a few hundred pairs are not soon learned by heart."""

import numpy as np

from raydehaze.imaging.files import Pixels

_THINNEST, _THICKEST = -0.3, 0.1  # Changes to the veil. Thickening also amplifies noise.
_TINT, _EXPOSURE, _GAMMA = 0.05, 0.15, 0.15  # The most that their logarithms change.
_STREAM = 2  # Apart from what a recipe draws from the same seed.


def jitter(hazy: Pixels, clear: Pixels, strength: float, seed: int) -> None:
    """In place. Both get the same new light, so they stay a pair."""
    random = np.random.default_rng([_STREAM, seed])
    # By the scattering model, hazy - clear is proportional to 1 - t.
    veil = np.subtract(hazy, clear, dtype=np.float32)
    veil *= strength * random.uniform(_THINNEST, _THICKEST)
    hazy[:] = (hazy + veil).round().clip(0, 255)
    _relight([hazy, clear], strength, random)


def relit(photo: Pixels, strength: float, seed: int) -> Pixels:
    """A clear image in the new light that `jitter` gives a pair."""
    _relight([copy := photo.copy()], strength, np.random.default_rng([_STREAM, seed]))
    return copy


def _relight(images: list[Pixels], strength: float, random: np.random.Generator) -> None:
    exposure, gamma, *tint = random.uniform(-strength, strength, 5)
    gains = np.exp(_TINT * np.array(tint) + _EXPOSURE * exposure)
    lit = (gains[:, None] * np.linspace(0, 1, 256)).clip(0, 1) ** np.exp(_GAMMA * gamma)
    for channel, curve in enumerate((255 * lit).round().astype(np.uint8)):
        for image in images:
            image[..., channel] = curve.take(image[..., channel])
