"""A prepared dataset: its pairs, their splits and their pixels."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from raydehaze.data.cache import CacheSettings
from raydehaze.data.shards import read_table
from raydehaze.data.store import ImageStore
from raydehaze.data.tiles import Window
from raydehaze.errors import UserError
from raydehaze.imaging.files import Pixels
from raydehaze.storage.location import Location
from raydehaze.storage.manifest import read_manifest

KIND, FORMAT = "dataset", 2  # Format 1 lacks only the optional fields of `Pair`, and the report.
PAIRS = "pairs.parquet"
SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Pair:
    hazy: str  # Also the pair's name.
    clear: str | None  # None in a hazy-only set, which is all in the test split.
    scene: str  # A hash of the clear pixels, so copies under other names are one scene.
    split: str
    depth: str | None = None
    mask: str | None = None
    density: float | None = None
    signature: int | None = None  # Of the scene. It is alike for a resized copy.


@dataclass(frozen=True)
class DatasetRef:
    """All that another process needs to open a dataset."""

    folder: Location
    fingerprint: str
    stamp: str  # The same pixels may be prepared again, into other shards.
    # Extra columns, such as depth: stores with one image per pair, under the hazy name.
    layers: tuple[tuple[str, Location], ...] = ()
    cache: CacheSettings | None = None

    @classmethod
    def at(cls, folder: Location) -> "DatasetRef":
        manifest = read_dataset_manifest(folder)
        return cls(folder, manifest["fingerprint"], manifest["source_stamp"])


def read_dataset_manifest(folder: Location) -> dict[str, Any]:
    return read_manifest(folder, KIND, FORMAT)


class Dataset:
    def __init__(self, ref: DatasetRef) -> None:
        if DatasetRef.at(ref.folder).fingerprint != ref.fingerprint:
            raise UserError(f"{ref.folder} was prepared again while in use. Start a new run.")
        self.pairs = [Pair(**row) for row in read_table(ref.folder / PAIRS).to_pylist()]
        self.splits = {name: [p for p in self.pairs if p.split == name] for name in SPLITS}
        self.images = ImageStore(ref.folder, ref.cache)
        self._layers = {column: ImageStore(folder, ref.cache) for column, folder in ref.layers}

    def size(self, pair: Pair) -> tuple[int, int]:
        return self.images.size(pair.hazy)

    def read(
        self,
        pair: Pair,
        columns: Sequence[str] = ("hazy", "clear"),
        window: Window | None = None,
        reduction: int = 1,
    ) -> dict[str, Pixels]:
        """Those of the columns that the pair has."""
        return {
            column: self._layers[column].read(pair.hazy, window, reduction)
            if column in self._layers
            else self.images.read(getattr(pair, column), window, reduction)
            for column in columns
            if column in self._layers or getattr(pair, column)
        }


@functools.lru_cache(64)
def open_dataset(ref: DatasetRef) -> Dataset:
    """Shared within a process, so that successive tasks reuse the index and open shards."""
    return Dataset(ref)
