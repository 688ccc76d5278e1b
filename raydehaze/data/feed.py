"""Executes the sample plan: one rank's batches, as uint8 arrays."""

import contextlib
import queue
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from raydehaze.config.schema import DataConfig
from raydehaze.data.dataset import DatasetRef, open_dataset
from raydehaze.data.jitter import jitter
from raydehaze.data.plan import View, choose_pair, choose_view, rank_samples
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import resize

T = TypeVar("T")
Batch = dict[str, NDArray[Any]]  # NxHxWxC images by column, and N seeds under "seed".
_REQUESTS_AT_ONCE = 8  # A cloud's S3 takes tens of milliseconds to answer each.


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
        dataset, crop = open_dataset(self.dataset), self.data.crop
        ranks = self.batch_size, self.rank, self.world_size
        numbers = [number for step in steps for number in rank_samples(step, *ranks)]
        pairs = dataset.splits["train"]
        chosen = [pairs[choose_pair(self.seed, number, len(pairs))] for number in numbers]
        views = [
            choose_view(self.seed, number, *dataset.size(pair), self.data)
            for number, pair in zip(numbers, chosen, strict=True)
        ]
        batch: Batch = {"seed": np.array([view.noise_seed for view in views], np.int64)}

        def fill(place: int) -> None:
            view = views[place]
            windows = dataset.read(chosen[place], self.columns, view.window, view.reduction)
            for name, window in windows.items():
                shape = len(numbers), crop, crop, window.shape[2]
                if name not in batch:
                    batch.setdefault(name, np.empty(shape, np.uint8))
                _shape_into(batch[name][place], window, view)
            if self.data.jitter:
                hazy, clear = batch["hazy"][place], batch["clear"][place]
                jitter(hazy, clear, self.data.jitter, view.noise_seed)

        is_near = [
            dataset.images.is_near(pair.hazy, view.reduction)
            for pair, view in zip(chosen, views, strict=True)
        ]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            fetches = [pool.submit(fill, place) for place, near in enumerate(is_near) if not near]
            for place in np.flatnonzero(is_near).tolist():
                fill(place)
            for fetch in fetches:
                fetch.result()
        return batch


def _shape_into(crop: Pixels, window: Pixels, view: View) -> None:
    pixels = resize(window, view.height, view.width)
    if pixels.shape != crop.shape:
        margins = [(0, len(crop) - view.height), (0, len(crop) - view.width), (0, 0)]
        pixels = np.pad(pixels, margins, "symmetric")
    pixels = pixels[:: -1 if view.symmetry & 1 else 1, :: -1 if view.symmetry & 2 else 1]
    pixels = pixels.swapaxes(0, 1) if view.symmetry & 4 else pixels
    if view.symmetry < 2:
        crop[:] = pixels
    else:  # With channels innermost, numpy would start a new loop for every three bytes.
        for channel in range(crop.shape[2]):
            crop[..., channel] = pixels[..., channel]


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
