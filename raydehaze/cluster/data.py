"""The work that Ray Data runs: independent tasks, and the sample plan."""

import itertools
import logging
import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import ray
import ray.data

from raydehaze.data.feed import Batch, Feed

T = TypeVar("T")
R = TypeVar("R")

_BLOCK_BYTES, _MOST_BLOCK_SAMPLES = 16 << 20, 128
_BLOCKS_AHEAD = 8
_BLOCKS_PER_EXECUTION = 1000  # A plan may be endless, and Ray Data lists its tasks in advance.


def _configure() -> Any:
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    return ray.data.DataContext.current(context)


def run_tasks(
    work: Callable[[T], R], tasks: Sequence[T], gpus: float = 0
) -> Generator[R, None, None]:
    """`work` on each task across the cluster. Results come as they finish."""

    def run(row: dict[str, bytes]) -> dict[str, bytes]:
        return {"result": pickle.dumps(work(pickle.loads(row["task"])))}

    with _configure():
        rows = [{"task": pickle.dumps(task)} for task in tasks]
        results = ray.data.from_items(rows, override_num_blocks=len(rows)).map(run, num_gpus=gpus)
    for batch in results.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
        yield from map(pickle.loads, batch["result"].to_pylist())


def stream_batches(feed: Feed, start: int, stop: int | None) -> Iterator[Batch]:
    """One rank's batches in order, loaded by tasks that stay a bounded way ahead."""
    sample_bytes = 3 * feed.data.crop**2 * len(feed.columns)
    samples = min(_MOST_BLOCK_SAMPLES, _BLOCK_BYTES // sample_bytes)
    block_steps = max(1, samples // feed.samples_per_step)
    block_bytes = block_steps * feed.samples_per_step * sample_bytes
    span = block_steps * _BLOCKS_PER_EXECUTION
    for first in itertools.count(start, span) if stop is None else range(start, stop, span):
        steps = span if stop is None else min(span, stop - first)
        with _configure():
            options = ray.data.DataContext.get_current().execution_options
            options.preserve_order = True
            options.resource_limits = ray.data.ExecutionResources.for_limits(
                object_store_memory=_BLOCKS_AHEAD * block_bytes
            )
            plan = ray.data.range(steps, override_num_blocks=-(-steps // block_steps))
            blocks = plan.map_batches(_load, batch_size=None, fn_args=(feed, first))
        for block in blocks.iter_batches(batch_size=None, prefetch_batches=0):
            for row in range(0, len(block["seed"]), feed.samples_per_step):
                yield {name: block[name][row : row + feed.samples_per_step] for name in block}


def _load(block: dict[str, np.ndarray[Any, Any]], feed: Feed, first: int) -> Batch:
    return feed.load((block["id"] + first).tolist())
