"""Reads the images of a dataset or a layer, whole or in part, by name."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from raydehaze.data.cache import CacheSettings, TileCache
from raydehaze.data.shards import INDEX, read_table
from raydehaze.data.tiles import Window, decode_tiles, encode_tiles
from raydehaze.imaging.files import Pixels, read_picture
from raydehaze.imaging.resize import reduce
from raydehaze.storage.location import Location


class ImageStore:
    def __init__(self, folder: Location, cache: CacheSettings | None = None) -> None:
        index = read_table(folder / INDEX).combine_chunks()
        self._rows = {name: row for row, name in enumerate(index["name"].to_pylist())}
        self._shards = index["shard"].to_pylist()
        self._spans = np.column_stack([index["offset"], index["length"]])
        self._shapes = np.column_stack([index[name] for name in ("height", "width", "channels")])
        tile_offsets = index["tile_offsets"].chunk(0)
        self._tile_rows, self._tiles = (
            tile_offsets.offsets.to_numpy(),
            tile_offsets.values.to_numpy(),
        )
        self._folder = folder
        self._decoded = functools.lru_cache(2)(self._decode)
        self._is_remote = not folder.is_local
        self._cache = TileCache(cache, folder / INDEX, self._shapes) if cache else None

    def _decode(self, name: str) -> Pixels:
        """Its first frame: an earlier release stored files that have more."""
        return read_picture(self.file(name), name).frames[0].pixels()

    def size(self, name: str) -> tuple[int, int]:
        height, width, _ = self._shapes[self._rows[name]].tolist()
        return height, width

    def file(self, name: str) -> bytes:
        """The stored bytes: a file, for whatever was kept as it is."""
        row = self._rows[name]
        return self._reader(row)(0, int(self._spans[row, 1]))

    def is_near(self, name: str, reduction: int = 1) -> bool:
        """Whether reading it needs no network."""
        row = self._rows[name]
        return not self._is_remote or bool(self._cache and self._cache.has(row, reduction))

    def read(self, name: str, window: Window | None = None, reduction: int = 1) -> Pixels:
        """The window is of the image shrunk by `reduction`. The cache changes no pixel."""
        row = self._rows[name]
        window = window or Window(0, 0, *(side // reduction for side in self.size(name)))
        offsets = self._offsets(row)
        is_ready = len(offsets) and reduction == 1  # Stored just as the cache would hold it.
        if self._cache and (self._is_remote or not is_ready):
            if not self._cache.has(row, reduction) and self._cache.has_room(row, reduction):
                tiles = (self.file(name), offsets) if is_ready else self._as_tiles(name, reduction)
                self._cache.add(row, reduction, *tiles)
            if (cached := self._cache.read(row, reduction, window)) is not None:
                return cached
        return reduce(self._read_stored(name, window.enlarged(reduction)), reduction)

    def _as_tiles(self, name: str, reduction: int) -> tuple[bytes, list[int]]:
        whole = Window(0, 0, *(side // reduction * reduction for side in self.size(name)))
        return encode_tiles(reduce(self._read_stored(name, whole), reduction))

    def _read_stored(self, name: str, window: Window) -> Pixels:
        row = self._rows[name]
        if not len(offsets := self._offsets(row)):
            return window.cut(self._decoded(name))
        _, width, channels = self._shapes[row].tolist()
        return decode_tiles(self._reader(row), offsets, width, channels, window)

    def _offsets(self, row: int) -> NDArray[np.int64]:
        """Empty for a file that was kept as it is."""
        return self._tiles[self._tile_rows[row] : self._tile_rows[row + 1]]

    def _reader(self, row: int) -> Callable[[int, int], bytes]:
        shard, offset = self._folder / self._shards[row], int(self._spans[row, 0])
        return lambda start, length: shard.read_range(offset + start, length)
