"""An extra column of a dataset, such as depth: one map per pair, stamped with its producer."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from raydehaze.data.dataset import Dataset, DatasetRef, Pair, open_dataset
from raydehaze.data.shards import encode_image, write_index, write_shard
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import resize
from raydehaze.storage.location import Location, digest
from raydehaze.storage.manifest import stored_kind, write_manifest

KIND, FORMAT = "layer", 1
_PAIRS_PER_TASK = 32

# Gives an HxWx1 map of any size for the whole image. It must survive pickling.
Labeller = Callable[[Dataset, Pair], Pixels]


@dataclass(frozen=True)
class LayerTask:
    dataset: DatasetRef
    folder: Location
    number: int
    pairs: list[Pair]
    label: Labeller


def layer_folder(parent: Location, dataset: DatasetRef, producer: Any) -> Location:
    """Named by all that the maps depend on, so a stale layer is never found."""
    return parent / f"maps-{digest([FORMAT, dataset.fingerprint, producer])}"


def is_complete(folder: Location) -> bool:
    return stored_kind(folder) == KIND


def labelled_pairs(dataset: DatasetRef) -> list[Pair]:
    """Training never reads the test split."""
    return [pair for pair in open_dataset(dataset).pairs if pair.split != "test"]


def plan_layer(dataset: DatasetRef, folder: Location, label: Labeller) -> Iterator[LayerTask]:
    pairs = sorted(labelled_pairs(dataset), key=lambda pair: str(pair.clear))
    for number, start in enumerate(range(0, len(pairs), _PAIRS_PER_TASK)):
        part = pairs[start : start + _PAIRS_PER_TASK]
        yield LayerTask(dataset, folder, number, part, label)


def run_layer_task(task: LayerTask) -> list[dict[str, Any]]:
    dataset = open_dataset(task.dataset)
    maps = [
        encode_image(pair.hazy, resize(task.label(dataset, pair), *dataset.size(pair)))
        for pair in task.pairs
    ]
    return write_shard(task.folder, f"shards/{task.number:06}.parquet", maps)


def finish_layer(
    dataset: DatasetRef, folder: Location, producer: Any, results: Iterable[list[dict[str, Any]]]
) -> None:
    write_index(folder, itertools.chain.from_iterable(results))
    write_manifest(folder, KIND, FORMAT, fingerprint=dataset.fingerprint, producer=producer)
