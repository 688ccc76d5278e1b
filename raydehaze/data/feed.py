"""Executes the sample plan: one rank's batches, as uint8 arrays."""

import contextlib
import queue
import threading
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from raydehaze.config.schema import DataConfig
from raydehaze.data.dataset import DatasetRef, open_dataset
from raydehaze.data.plan import View, choose_pair, choose_view, rank_samples
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import resize

T = TypeVar("T")
Batch = dict[str, NDArray[Any]]  # NxHxWxC images by column, and N seeds under "seed".


@dataclass(frozen=True)
class Feed:
    dataset: DatasetRef
    columns: tuple[str, ...]
    data: DataConfig
    seed: int
    batch_size: int
    rank: int = 0
    world_size: int = 1

    @property
    def samples_per_step(self) -> int:
        return len(rank_samples(0, self.batch_size, self.rank, self.world_size))

    def load(self, steps: Sequence[int]) -> Batch:
        """This rank's samples of the given steps, one step after another."""
        samples = [
            self._sample(sample)
            for step in steps
            for sample in rank_samples(step, self.batch_size, self.rank, self.world_size)
        ]
        return {column: np.stack([sample[column] for sample in samples]) for column in samples[0]}

    def _sample(self, number: int) -> Batch:
        dataset = open_dataset(self.dataset)
        pairs = dataset.splits["train"]
        pair = pairs[choose_pair(self.seed, number, len(pairs))]
        view = choose_view(self.seed, number, *dataset.size(pair), self.data)
        windows = dataset.read(pair, self.columns, view.window)
        crops = {name: _shape(pixels, view, self.data.crop) for name, pixels in windows.items()}
        return {**crops, "seed": np.array(view.noise_seed)}


def _shape(window: Pixels, view: View, crop: int) -> Pixels:
    pixels = resize(window, view.height, view.width)
    if pixels.shape[:2] != (crop, crop):
        margins = [(0, crop - view.height), (0, crop - view.width), (0, 0)]
        pixels = np.pad(pixels, margins, "symmetric")
    # Moving whole pixels is several times quicker than moving their bytes one by one.
    whole = np.ascontiguousarray(pixels).view(f"V{pixels.shape[2]}")
    whole = whole[:: -1 if view.symmetry & 1 else 1, :: -1 if view.symmetry & 2 else 1]
    return np.ascontiguousarray(whole.swapaxes(0, 1) if view.symmetry & 4 else whole).view(np.uint8)


def prefetch(items: Iterator[T], depth: int) -> Generator[T, None, None]:
    """Run an iterator in a thread, at most `depth` items ahead. Closing this stops it."""
    ready: queue.Queue[Any] = queue.Queue(depth)
    closed, end = threading.Event(), object()

    def produce() -> None:
        try:
            for item in items:
                ready.put(item)
                if closed.is_set():
                    return
            ready.put(end)
        except Exception as error:
            ready.put(error)
        finally:
            if isinstance(items, Generator):
                items.close()

    producer = threading.Thread(target=produce, daemon=True)
    producer.start()
    try:
        while (item := ready.get()) is not end:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        closed.set()
        with contextlib.suppress(queue.Empty):
            ready.get_nowait()  # Frees a producer that waits for room.
