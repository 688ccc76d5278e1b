"""Executes the sample plan: one rank's batches, as uint8 arrays."""

import contextlib
import queue
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raydehaze.config.schema import Config
from raydehaze.data.mixture import Mixture
from raydehaze.data.plan import rank_samples
from raydehaze.data.samples import plan_sample

Batch = dict[str, NDArray[Any]]  # NxHxWxC images by column, and N of "seed" and "is_pair".
_REQUESTS_AT_ONCE = 8  # A cloud's S3 takes tens of milliseconds to answer each.


@dataclass(frozen=True)
class Feed:
    mixture: Mixture
    columns: tuple[str, ...]
    config: Config
    rank: int = 0
    world_size: int = 1

    @property
    def samples_per_step(self) -> int:
        return len(self._numbers(0))

    def _numbers(self, step: int) -> range:
        return rank_samples(step, self.config.train.batch_size, self.rank, self.world_size)

    def load(self, steps: Sequence[int]) -> Batch:
        """This rank's samples of the given steps, one step after another."""
        numbers = [number for step in steps for number in self._numbers(step)]
        samples = [plan_sample(self.mixture, self.config, number) for number in numbers]
        batch: Batch = {"seed": np.array([each.view.noise_seed for each in samples], np.int64)}
        batch["is_pair"] = np.array([each.kind == "pair" for each in samples])

        def fill(place: int) -> None:
            for name, crop in samples[place].load(self.columns, self.config).items():
                if name not in batch:
                    batch.setdefault(name, np.empty((len(samples), *crop.shape), np.uint8))
                batch[name][place] = crop

        is_near = [sample.is_near for sample in samples]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            fetches = [pool.submit(fill, place) for place, near in enumerate(is_near) if not near]
            for place in np.flatnonzero(is_near).tolist():
                fill(place)
            for fetch in fetches:
                fetch.result()
        return batch


def prefetch[T](items: Iterator[T], depth: int) -> Generator[T, None, None]:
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
