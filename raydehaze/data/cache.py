"""Keeps images as tiles on the node's disk, if they are remote, slow to decode or wanted shrunk.

All of a node's processes share it. A file is the offsets of an image's tiles, and then the tiles.
"""

import contextlib
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raydehaze.data.tiles import TILE, Window, decode_tiles
from raydehaze.errors import UserError
from raydehaze.imaging.files import Pixels
from raydehaze.storage.location import Location, digest

_TILED_SHARE = 0.5  # Of an image's raw bytes, roughly.
_LEAST_FREE_SHARE, _ENOUGH_FREE_BYTES = 0.2, 100 << 30  # Kubernetes evicts pods at 10-15%.
_STALE_SECONDS = 24 * 3600


@dataclass(frozen=True)
class CacheSettings:
    folder: Path
    gigabytes: float


class TileCache:
    def __init__(self, settings: CacheSettings, index: Location, shapes: NDArray[np.int32]) -> None:
        self._folder, self._shapes = settings.folder / digest([index, index.stamp()]), shapes
        # A fixed part of the images: under random reads, evicting one for another gains nothing.
        self._bytes_up_to = shapes.prod(1, dtype=np.int64).cumsum() * _TILED_SHARE
        self._most_bytes = settings.gigabytes * 1e9
        self._folder.mkdir(parents=True, exist_ok=True)
        self._folder.touch()
        for other in settings.folder.iterdir():
            with contextlib.suppress(OSError):
                if time.time() - other.stat().st_mtime > _STALE_SECONDS:
                    shutil.rmtree(other)

    def _path(self, row: int, reduction: int) -> str:
        return f"{self._folder}/{row}-{reduction}"

    def has(self, row: int, reduction: int) -> bool:
        return os.path.exists(self._path(row, reduction))

    def has_room(self, row: int, reduction: int) -> bool:
        if self._bytes_up_to[row] / reduction**2 > self._most_bytes:
            return False
        disk = shutil.disk_usage(self._folder.parent)
        return disk.free > min(_LEAST_FREE_SHARE * (disk.used + disk.free), _ENOUGH_FREE_BYTES)

    def add(self, row: int, reduction: int, tiles: bytes, offsets: ArrayLike) -> None:
        with contextlib.suppress(UserError):  # A full disk only makes reading slower.
            head = np.asarray(offsets, np.int64).tobytes()
            Location(self._path(row, reduction)).write(head + tiles)

    def read(self, row: int, reduction: int, window: Window) -> Pixels | None:
        height, width, channels = self._shapes[row].tolist()
        height, width = height // reduction, width // reduction
        head = 8 * (-(-height // TILE) * -(-width // TILE) + 1)
        try:
            file = os.open(self._path(row, reduction), os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            offsets = np.frombuffer(os.pread(file, head, 0), np.int64)
            return decode_tiles(
                lambda start, length: os.pread(file, length, head + start),
                offsets,
                width,
                channels,
                window,
            )
        finally:
            os.close(file)
