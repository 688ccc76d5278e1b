"""What is in a camera's view: where the sky is, and whether anything moved."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import shrink

_SKY_SIDE, _CHANGE_SIDE = 256, 480
_LEAST_OBJECT_LEVELS = 9  # Its edges' strength, as it would be in clear air.
_LEAST_DISAGREEMENT = 0.62

_Floats = NDArray[np.float32]


def sky_share(clear: Pixels) -> float:
    return float(ndimage.binary_fill_holes(_open_sky(shrink(clear, _SKY_SIDE))).mean())


def sky_mask(clear: Pixels) -> _Floats:
    """From 0 to 1. It reaches the skyline, where smoothness alone would stop short."""
    sky = _open_sky(clear)
    if not sky.any():
        return sky.astype(np.float32)
    grey = clear.mean(2, dtype=np.float32)
    nearby = ndimage.maximum_filter(grey * sky, 9)  # The sky's brightness, a little beyond it.
    return np.maximum(sky, (nearby > 0) * (1.5 - (nearby - grey) / 40).clip(0, 1), dtype=np.float32)


def _open_sky(clear: Pixels) -> NDArray[np.bool_]:
    """What is smooth, bright or blue, and joined to the top edge."""
    red, green, blue = clear.transpose(2, 0, 1).astype(np.float32, order="C")
    grey = (red + green + blue) / 3
    is_smooth = ndimage.uniform_filter(np.abs(grey - ndimage.uniform_filter(grey, 3)), 5) < 1.5
    is_light = (grey > 130) | ((blue > 100) & (blue > red + 15))
    regions, count = ndimage.label(is_smooth & is_light)
    is_sky = np.zeros(count + 1, bool)
    is_sky[regions[: max(1, len(regions) // 20)]] = True
    is_sky[0] = False
    return np.asarray(is_sky[regions])


def largest_change(hazy: Pixels, clear: Pixels) -> float:
    """The share of two aligned frames that their largest moved object covers.

    Haze and exposure only scale a place's detail. An object adds edges, or takes them away.
    """
    seen, reference = _detail(hazy), _detail(clear)
    side = max(seen.shape)
    products = [
        (a * b).mean(2) for a, b in ((seen, seen), (reference, reference), (seen, reference))
    ]
    seen_power, reference_power, shared = (ndimage.uniform_filter(p, 7) for p in products)
    # What the surroundings' haze leaves of the detail. Strong and weak edges count alike.
    weight = 1 / (reference_power + 25)
    around = [ndimage.uniform_filter(p * weight, side // 5) for p in (shared, reference_power)]
    usual = (around[0] / (around[1] + 1e-6)).clip(0.02)
    # Within a window the haze may be thicker or thinner than that, as it is at a change of depth.
    gain = (shared / (reference_power + 1e-3)).clip(usual / 2.5, usual * 2.5)
    unexplained = seen_power - 2 * gain * shared + gain**2 * reference_power
    floor = 6 * np.median(unexplained) + 0.5
    changed = (
        (unexplained > _LEAST_DISAGREEMENT**2 * np.maximum(seen_power, gain**2 * reference_power))
        & (unexplained > (gain * _LEAST_OBJECT_LEVELS) ** 2)
        & (unexplained > floor)
    )
    regions, count = ndimage.label(ndimage.binary_closing(changed, iterations=2))
    return float(np.bincount(regions.ravel())[1:].max() / regions.size) if count else 0.0


def _detail(pixels: Pixels) -> _Floats:
    """Without the finest, which a shift of half a pixel changes."""
    small = shrink(pixels, _CHANGE_SIDE).astype(np.float32)
    fine, coarse = (ndimage.gaussian_filter(small, (sigma, sigma, 0)) for sigma in (1, 4))
    return np.asarray(fine - coarse)
