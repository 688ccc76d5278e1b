"""A lossless image encoding from which a crop is read without decoding the rest.

Tiles run left to right, band by band. Each is zstd over its rows' differences from the row above.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raydehaze.imaging.files import Pixels

TILE = 64
_ZSTD = pa.Codec("zstd", compression_level=1)


@dataclass(frozen=True)
class Window:
    top: int
    left: int
    height: int
    width: int

    def enlarged(self, factor: int) -> "Window":
        return Window(*(factor * each for each in (self.top, self.left, self.height, self.width)))

    def cut(self, pixels: Pixels) -> Pixels:
        return pixels[self.top : self.top + self.height, self.left : self.left + self.width]


def encode_tiles(pixels: Pixels) -> tuple[bytes, list[int]]:
    """The bytes, and the offset of each tile in them followed by their length."""
    height, width, channels = pixels.shape
    tiles = []
    for top in range(0, height, TILE):
        band = np.zeros((TILE, width + -width % TILE, channels), np.uint8)
        rows = pixels[top : top + TILE]
        band[0, :width] = rows[0]
        band[1 : len(rows), :width] = rows[1:] - rows[:-1]
        for left in range(0, width, TILE):
            tiles.append(_ZSTD.compress(band[:, left : left + TILE].tobytes(), asbytes=True))
    return b"".join(tiles), np.cumsum([0, *map(len, tiles)]).tolist()


def decode_tiles(
    read: Callable[[int, int], bytes],
    offsets: NDArray[np.int64],
    width: int,
    channels: int,
    window: Window,
) -> Pixels:
    """One window of an image, from a single call of `read(offset, length)`."""
    bands = range(window.top // TILE, (window.top + window.height - 1) // TILE + 1)
    columns = range(window.left // TILE, (window.left + window.width - 1) // TILE + 1)
    across = -(-width // TILE)
    start = int(offsets[bands[0] * across + columns[0]])
    data = memoryview(read(start, int(offsets[bands[-1] * across + columns[-1] + 1]) - start))
    # Row-major over all tiles, so that undoing the differences takes 63 long additions.
    rows = np.empty((TILE, len(bands), len(columns), TILE * channels), np.uint8)
    for band_index, band in enumerate(bands):
        first = band * across + columns[0]
        edges = (offsets[first : first + len(columns) + 1] - start).tolist()
        for column in range(len(columns)):
            tile = _ZSTD.decompress(data[edges[column] : edges[column + 1]], TILE**2 * channels)
            rows[:, band_index, column] = np.frombuffer(tile, np.uint8).reshape(TILE, -1)
    for row in range(1, TILE):
        rows[row] += rows[row - 1]
    pixels = rows.swapaxes(0, 1).reshape(len(bands) * TILE, len(columns) * TILE, channels)
    return Window(window.top % TILE, window.left % TILE, window.height, window.width).cut(pixels)
