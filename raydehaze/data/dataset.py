"""A prepared dataset: its pairs, their splits and their pixels."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from raydehaze.data.shards import ImageStore, read_table
from raydehaze.data.tiles import Window
from raydehaze.errors import UserError
from raydehaze.imaging.files import Pixels
from raydehaze.storage import Location, read_manifest

KIND, FORMAT = "dataset", 1
PAIRS = "pairs.parquet"
SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Pair:
    hazy: str  # Also the pair's name.
    clear: str
    scene: str  # A hash of the clear pixels, so copies under other names are one scene.
    split: str


@dataclass(frozen=True)
class DatasetRef:
    """All that another process needs to open a dataset."""

    folder: Location
    fingerprint: str
    # Extra columns, such as depth: stores with one image per pair, under the hazy name.
    layers: tuple[tuple[str, Location], ...] = ()

    @classmethod
    def at(cls, folder: Location) -> "DatasetRef":
        return cls(folder, read_dataset_manifest(folder)["fingerprint"])


def read_dataset_manifest(folder: Location) -> dict[str, Any]:
    return read_manifest(folder, KIND, FORMAT)


class Dataset:
    def __init__(self, ref: DatasetRef) -> None:
        if DatasetRef.at(ref.folder).fingerprint != ref.fingerprint:
            raise UserError(f"{ref.folder} was prepared again while in use. Start a new run.")
        self.pairs = [Pair(**row) for row in read_table(ref.folder / PAIRS).to_pylist()]
        self.splits = {name: [p for p in self.pairs if p.split == name] for name in SPLITS}
        self.images = ImageStore(ref.folder)
        self._stores = {"hazy": self.images, "clear": self.images}
        self._stores |= {column: ImageStore(folder) for column, folder in ref.layers}

    def size(self, pair: Pair) -> tuple[int, int]:
        return self.images.size(pair.hazy)

    def read(
        self, pair: Pair, columns: Sequence[str] = ("hazy", "clear"), window: Window | None = None
    ) -> dict[str, Pixels]:
        return {
            column: self._stores[column].read(
                pair.clear if column == "clear" else pair.hazy, window
            )
            for column in columns
        }


@functools.lru_cache(2)
def open_dataset(ref: DatasetRef) -> Dataset:
    """Shared within a process, so that successive tasks reuse the index and open shards."""
    return Dataset(ref)
