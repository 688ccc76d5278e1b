"""Quick measures of how a picture looks: how hazy, and whether it is another's likeness."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import Grey, shrink, small_grey

GRADES = ("light", "moderate", "heavy")
_GRADE_EDGES = (0.4, 0.65)
_SIDE, _PATCH = 384, 8
_MOST_DIFFERING_BITS = 5
_FEATURELESS = 0


@dataclass(frozen=True)
class Appearance:
    grey: Grey  # At most 384 pixels a side.
    contrast: float  # The mean step between neighbours, in levels.
    veil: float  # The dark channel over the airlight: near 0 in clear air, and 1 in thick fog.

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        small = shrink(pixels, _SIDE)
        grey = small_grey(small, _SIDE)
        steps = sum(np.abs(np.diff(grey, axis=axis)).sum() for axis in (0, 1))
        dark = np.minimum(np.minimum(small[..., 0], small[..., 1]), small[..., 2])
        for axis in (0, 1):
            dark = np.minimum.reduceat(dark, range(0, dark.shape[axis], _PATCH), axis)
        airlight = max(float(np.percentile(grey[::4, ::4], 99)), 1)
        return cls(grey, float(steps) / (2 * grey.size), min(1, float(dark.mean()) / airlight))

    def signature(self) -> int:
        """63 bits that outlast resizing and recompression: which cells outshine the next."""
        cells = np.asarray(Image.fromarray(self.grey).resize((10, 7), Image.Resampling.BOX))
        if np.ptp(cells) < 4:
            return _FEATURELESS
        return int((cells[:, 1:] > cells[:, :-1]).ravel() @ (1 << np.arange(63)))


def haze_density(hazy: Appearance, clear: Appearance | None) -> float:
    """An estimate of 1 - transmission: the share of contrast lost, or else the veil."""
    return 1 - hazy.contrast / max(clear.contrast, 1e-3) if clear else hazy.veil


def looks_swapped(hazy: Appearance, clear: Appearance) -> bool:
    return hazy.contrast > 1.1 * clear.contrast and hazy.veil < clear.veil


def grade(density: float) -> str:
    return GRADES[sum(density >= edge for edge in _GRADE_EDGES)]


def find_likeness(signature: int, others: NDArray[np.int64]) -> int | None:
    """The index of the nearest of `others`, if it is near enough to be the same picture."""
    if signature == _FEATURELESS or not len(others):
        return None
    differing = np.bitwise_count(others ^ signature)
    return int(differing.argmin()) if differing.min() <= _MOST_DIFFERING_BITS else None
