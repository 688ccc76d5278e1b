"""All that an image file holds: its samples at their own depth, and what describes them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from raydehaze.errors import UserError
from raydehaze.imaging.ranges import cast, own_white, range_in_use, white_for

Pixels = NDArray[np.uint8]  # HxWxC
Levels = NDArray[Any]  # HxWx3 from 0 to 255: uint8, or float32 where a file has more digits.

MOST_PIXELS, MOST_BYTES = 100_000_000, 2 << 30  # Of one frame, and of all frames' samples.
IS_RAW = "it is a camera's raw file. Develop it into a 16-bit TIFF first"
HDR_TRANSFERS = (16, 18)  # PQ and HLG, in ITU-T H.273.
_ROUNDING = 1e-4  # Of a level, by float32.
_BAND_PIXELS = 1 << 20


def check_size(width: int, height: int, name: str) -> None:
    if not 0 < width * height <= MOST_PIXELS:
        raise UserError(f"{name} is {width}x{height}. Images may have 1 pixel to 100 megapixels.")


def check_bytes(total: int) -> None:
    if total > MOST_BYTES:
        raise UserError("its frames and bands take more than 2 GB. Split it")


def upright(samples: NDArray[Any], orientation: object) -> NDArray[Any]:
    """By EXIF's number. Like viewers, it ignores any other value."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    down, across = (-1 if orientation in each else 1 for each in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return samples[::down, ::across]


@dataclass(frozen=True)
class Frame:
    samples: NDArray[Any]  # HxWxC, upright, in the file's own type.
    colours: int  # The first 1 or 3 bands are the picture. A mask has none.
    black: float = 0
    white: float = 255  # Below `black` in a negative.
    has_alpha: bool = False  # In the band after the colours.
    is_premultiplied: bool = False
    no_data: Any = None  # A value, or one for each colour, that marks a pixel as empty.
    options: dict[str, Any] = field(default_factory=dict)  # For the writer of its own format.

    @property
    def is_8_bit(self) -> bool:
        return self.samples.dtype == np.uint8 and (self.black, self.white) == (0, 255)

    @property
    def extra_bands(self) -> int:
        return int(self.samples.shape[2] - self.colours - self.has_alpha)

    @property
    def is_partly_filled(self) -> bool:
        """Whether its white is a guess, and below that of its type."""
        return self.colours > 0 and max(self.black, self.white) != own_white(self.samples.dtype)

    def with_range_in_use(self) -> Self:
        black, white = range_in_use(self._some_values())
        return replace(self, black=black, white=white)

    def scaled_like(self, other: Pixels) -> Self:
        """With the white that gives it about the brightness of another picture of its scene."""
        if self.black or not self.is_partly_filled or not (values := self._some_values()).size:
            return self
        return replace(self, white=white_for(values, self.white, max(other.mean(), 1) / 255))

    def _some_values(self) -> NDArray[Any]:
        step = max(1, round((self.samples[..., 0].size / _BAND_PIXELS) ** 0.5))
        few = replace(self, samples=self.samples[::step, ::step])
        return few.samples[~few.is_empty()][:, : self.colours]

    def is_empty(self) -> NDArray[np.bool_]:
        colours = self.samples[..., : self.colours]
        empty = np.zeros(colours.shape[:2], bool)
        if self.no_data is not None:
            empty |= (colours == self.no_data).all(2)
        if colours.dtype.kind == "f":
            empty |= ~np.isfinite(colours).all(2)
        return empty

    def pixels(self) -> Pixels:
        """8-bit RGB, as a viewer shows it."""
        is_rgb16 = self.colours == 3 and self.samples.dtype == np.uint16
        if is_rgb16 and (self.black, self.white) == (0, 65535) and not self.is_premultiplied:
            # Pillow's rounding, by which stored datasets got their fingerprints.
            return (self.samples[..., :3] >> 8).astype(np.uint8)
        return np.ascontiguousarray(_as_rgb(cast(self._levels(), np.uint8)))

    def changed(self, change: Callable[[Levels], Levels]) -> Self:
        """With the same change to its colours, at their own depth. All else stays as it is."""
        if not self.colours:
            return self
        seen = self._levels()
        is_bare = self.samples.shape[2] == self.colours and self.no_data is None
        if is_bare and seen.dtype == np.uint8:
            result = change(np.ascontiguousarray(_as_rgb(seen)))
            return replace(self, samples=result[..., : self.colours])
        empty = self.is_empty()
        if has_holes := empty.any():  # They would look like deep shadow, or like thick haze.
            seen = seen.copy()
            seen[empty] = 0 if empty.all() else seen[~empty].mean(0, np.float64)
        result = change(np.ascontiguousarray(_as_rgb(seen)))[..., : self.colours]
        samples, rows = self.samples.copy(), max(1, _BAND_PIXELS // seen.shape[1])
        for band in (slice(top, top + rows) for top in range(0, len(seen), rows)):
            samples[band, :, : self.colours] = self._moved(band, seen[band], result[band])
        changed = replace(self, samples=samples)
        if self.no_data is not None:  # A pixel that lands on that value would vanish.
            first = samples[..., 0]
            hit = changed.is_empty() & ~empty
            towards = np.where(first[hit] > 0, -1, 1)
            first[hit] = first[hit] + towards * (_ROUNDING if first.dtype.kind == "f" else 1)
        if has_holes:
            samples[empty] = self.samples[empty]
        return changed

    def converted(self, kind: DTypeLike) -> Self:
        """Only its colours and alpha, over the whole range of uint8 or uint16."""
        white = np.iinfo(kind).max
        bands = [cast(self._levels() * np.float32(white / 255), kind)]
        if self.has_alpha or (empty := self.is_empty()).any():
            alpha = self._alpha() if self.has_alpha else ~empty[..., None]
            bands.append(cast(alpha * white, kind))
        return type(self)(np.concatenate(bands, 2), self.colours, 0, white, len(bands) > 1)

    def _levels(self) -> Levels:
        colours = self.samples[..., : self.colours]
        if self.is_8_bit and not self.is_premultiplied:
            return colours
        levels = colours.astype(np.float32)
        with np.errstate(over="ignore"):  # No-data is often the lowest float.
            levels -= self.black
            levels *= 255 / (self.white - self.black)
        if self.is_premultiplied:
            levels /= self._alpha().clip(1e-6)
        return np.nan_to_num(levels, copy=False).clip(0, 255, out=levels)

    def _alpha(self, band: slice = slice(None)) -> NDArray[np.float32]:
        alpha = self.samples[band, :, self.colours, None]
        return alpha.astype(np.float32) / own_white(alpha.dtype)

    def _moved(self, band: slice, seen: Levels, result: Levels) -> NDArray[Any]:
        """The change is added, so values beyond black and white keep their detail."""
        if seen.dtype == np.uint8:
            return result
        change = np.subtract(result, seen, dtype=np.float64)
        change[np.abs(change) < _ROUNDING] = 0
        change *= (self.white - self.black) / 255
        if self.is_premultiplied:
            change *= self._alpha(band)
        return cast(self.samples[band, :, : self.colours] + change, self.samples.dtype)


@dataclass(frozen=True)
class Picture:
    frames: list[Frame]
    format: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)  # Under Pillow's names.
    options: dict[str, Any] = field(default_factory=dict)  # For the writer of its own format.
    notes: tuple[str, ...] = ()  # What no result will have as the file has it.

    def changed(self, change: Callable[[Levels], Levels]) -> Self:
        return replace(self, frames=[frame.changed(change) for frame in self.frames])

    def stripped(self) -> Self:
        """Without what describes it. What is needed to show it stays."""
        kept = {name: self.metadata[name] for name in self.metadata.keys() & {"icc_profile"}}
        frames = [
            replace(frame, options=frame.options | {"tags": [], "resolution": None})
            for frame in self.frames
        ]
        return replace(self, frames=frames, metadata=kept)


def _as_rgb(levels: Levels) -> Levels:
    return levels if levels.shape[2] == 3 else levels.repeat(3, 2)
