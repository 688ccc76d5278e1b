"""Where black and white lie among a file's samples.

Sensors put 10, 12 or 14 bits into files of 16 or 32, and few files say so.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_SENSOR_BITS = (8, 10, 12, 14, 16, 24, 32)


def limits(kind: DTypeLike) -> tuple[float, float]:
    info: Any = np.finfo if np.dtype(kind).kind == "f" else np.iinfo
    return float(info(kind).min), float(info(kind).max)


def own_white(kind: np.dtype[Any]) -> float:
    return 1 if kind.kind == "f" else limits(kind)[1]


def range_in_use(values: NDArray[Any]) -> tuple[float, float]:
    """Black and white. Black is below 0 only if many values are."""
    is_float, own = values.dtype.kind == "f", own_white(values.dtype)
    if not is_float:  # The top value alone marks hot pixels, or a border.
        values = values[values < own]
    if not values.size:
        return 0, own
    low, most, high = np.percentile(values, [1, 90, 99.9])
    if is_float and max(most, -low) <= 2:  # Highlights may go far beyond.
        return -1 if low < -0.25 else 0, 1
    whites = _likely_whites(values.dtype)
    white = next((each for each in whites if each >= max(high, -low - 1)), whites[-1])
    return -white - 1 if low < -white / 4 else 0, white


def white_for(values: NDArray[Any], least: float, brightness: float) -> float:
    """The likely white that brings their mean nearest to that share of it."""
    wanted = max(values.mean(dtype=np.float64), 1e-9) / brightness
    whites = [each for each in _likely_whites(values.dtype) if each >= least]
    return min(whites, key=lambda white: abs(np.log(white / wanted)))


def cast(values: NDArray[Any], kind: DTypeLike) -> NDArray[Any]:
    """Rounded and clamped, for integers."""
    if values.dtype == kind or np.dtype(kind).kind == "f":
        return values.astype(kind, copy=False)
    return values.round().clip(*limits(kind)).astype(kind)


def _likely_whites(kind: np.dtype[Any]) -> list[float]:
    tops = (2**bits - 1 for bits in _SENSOR_BITS)
    return sorted({own_white(kind), *(top for top in tops if top < limits(kind)[1])})
