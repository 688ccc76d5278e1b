"""Finds the shift between two pictures of one scene, by phase correlation."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import Grey, small_grey

_SIDE = 384
_LEAST_SIDE = 64
_LEAST_CONFIDENCE = 12.0  # Unrelated photos reach 10. Real pairs, in dense smoke too, pass 50.


@dataclass(frozen=True)
class Shift:
    """What is at (y, x) in the reference is at (y + down, x + right) in the other picture."""

    down: float
    right: float
    confidence: float  # The correlation's peak, in standard deviations.

    @property
    def is_sure(self) -> bool:
        return self.confidence >= _LEAST_CONFIDENCE

    @property
    def distance(self) -> float:
        return max(abs(self.down), abs(self.right))


def rough_shift(grey: Grey, reference: Grey, full_width: int) -> Shift | None:
    """From shrunken copies, in full-size pixels. None if they are too small to tell."""
    if min(grey.shape) < _LEAST_SIDE:
        return None
    found, scale = _correlate(grey, reference), full_width / grey.shape[1]
    return Shift(found.down * scale, found.right * scale, found.confidence)


def find_shift(pixels: Pixels, reference: Pixels) -> Shift | None:
    """To a fraction of a pixel: roughly at first, and then on a window at full size."""
    rough = rough_shift(small_grey(pixels, _SIDE), small_grey(reference, _SIDE), pixels.shape[1])
    if rough is None or not rough.is_sure or max(pixels.shape) <= _SIDE:
        return rough
    down, right = round(rough.down), round(rough.right)
    height, width = len(pixels) - abs(down), pixels.shape[1] - abs(right)
    rows, columns = (min(side, 3 * _SIDE) for side in (height, width))
    top, left = max(0, -down) + (height - rows) // 2, max(0, -right) + (width - columns) // 2
    moved = pixels[top + down : top + down + rows, left + right : left + right + columns]
    fixed = reference[top : top + rows, left : left + columns]
    fine = _correlate(small_grey(moved, 3 * _SIDE), small_grey(fixed, 3 * _SIDE))
    if not fine.is_sure:  # The window may hold nothing but sky.
        return rough
    return Shift(down + fine.down, right + fine.right, rough.confidence)


def _correlate(grey: Grey, reference: Grey) -> Shift:
    window, band = _weights(*grey.shape)
    size = band.shape[0], fft.next_fast_len(grey.shape[1], real=True)
    first, second = (fft.rfft2((each - each.mean()) * window, size) for each in (grey, reference))
    cross = first * second.conj()
    surface = fft.irfft2(cross * (band / (np.abs(cross) + 1e-3)), size)
    y, x = np.unravel_index(surface.argmax(), size)
    confidence = surface[y, x] / (surface.std() + 1e-12)
    return Shift(_peak(surface[:, x], int(y)), _peak(surface[y], int(x)), float(confidence))


@functools.lru_cache(8)
def _weights(height: int, width: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A taper, and a band without the finest detail, which in haze is noise and JPEG's grid."""
    window = np.sqrt(np.outer(np.hanning(height), np.hanning(width)))
    rows, columns = (fft.next_fast_len(side, real=True) for side in (height, width))
    frequency = np.hypot(fft.fftfreq(rows)[:, None], fft.rfftfreq(columns))
    return window.astype(np.float32), np.exp(-((frequency / 0.2) ** 2)).astype(np.float32)


def _peak(line: NDArray[np.float32], place: int) -> float:
    """The top of the parabola through three points, as a signed offset."""
    before, at, after = line[place - 1], line[place], line[(place + 1) % len(line)]
    fraction = (after - before) / (2 * (2 * at - before - after) + 1e-12)
    return float((place + len(line) // 2) % len(line) - len(line) // 2 + fraction)
