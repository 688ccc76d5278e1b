"""Reads the images of a dataset or a layer, whole or in part, by name."""

import functools
from collections.abc import Callable

import numpy as np

from raydehaze.data.cache import CacheSettings, TileCache
from raydehaze.data.shards import INDEX, read_table
from raydehaze.data.tiles import Window, decode_tiles, encode_tiles
from raydehaze.imaging.files import Pixels, decode
from raydehaze.storage import Location

_OPEN_SHARDS = 256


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
        self._open = functools.lru_cache(_OPEN_SHARDS)(lambda shard: (folder / shard).ranges())
        self._decoded = functools.lru_cache(2)(lambda name: decode(self.file(name), name))
        self._is_remote = not folder.is_local
        self._cache = TileCache(cache, folder / INDEX, self._shapes) if cache else None

    def size(self, name: str) -> tuple[int, int]:
        height, width, _ = self._shapes[self._rows[name]].tolist()
        return height, width

    def file(self, name: str) -> bytes:
        """The stored bytes: a file, for whatever was kept as it is."""
        row = self._rows[name]
        return self._reader(row)(0, int(self._spans[row, 1]))

    def is_near(self, name: str) -> bool:
        """Whether reading it needs no network."""
        return not self._is_remote or bool(self._cache and self._cache.has(self._rows[name]))

    def read(self, name: str, window: Window | None = None) -> Pixels:
        row = self._rows[name]
        height, width, channels = self._shapes[row].tolist()
        window = window or Window(0, 0, height, width)
        offsets = self._tiles[self._tile_rows[row] : self._tile_rows[row + 1]]
        if self._cache and (self._is_remote or not len(offsets)):
            if (cached := self._cache.read(row, window)) is not None:
                return cached
            if self._cache.has_room(row):
                data, edges = (
                    (self.file(name), offsets)
                    if len(offsets)
                    else encode_tiles(self._decoded(name))
                )
                self._cache.add(row, data, edges)
                return decode_tiles(_slices(data), np.asarray(edges), width, channels, window)
        if not len(offsets):
            return window.cut(self._decoded(name))
        return decode_tiles(self._reader(row), offsets, width, channels, window)

    def _reader(self, row: int) -> Callable[[int, int], bytes]:
        shard, offset = self._open(self._shards[row]), int(self._spans[row, 0])
        return lambda start, length: shard(offset + start, length)


def _slices(data: bytes) -> Callable[[int, int], bytes]:
    return lambda start, length: data[start : start + length]
