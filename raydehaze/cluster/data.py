"""The work that Ray Data runs: independent tasks, and the sample plan."""

import itertools
import logging
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import ray
import ray.data

from raydehaze.cluster.resources import count_places
from raydehaze.cluster.session import is_embedded, this_node
from raydehaze.data.cache import CacheSettings
from raydehaze.data.feed import Batch, Feed
from raydehaze.errors import UserError
from raydehaze.s3 import expect_outages

T = TypeVar("T")
R = TypeVar("R")

_FIRST_SEGMENT_SAMPLES, _MOST_SEGMENT_SAMPLES, _MOST_SEGMENT_BYTES = 32, 512, 192 << 20
_SEGMENTS_AHEAD = 2
_MOST_BLOCKS = 10_000


def _quiet(dataset: Any) -> Any:
    dataset.context.enable_progress_bars = False
    dataset.context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    return dataset


class _Runner:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        expect_outages()
        try:
            result = self._work(pickle.loads(row["task"]))
        except UserError as error:  # Ray would bury the message in tracebacks.
            result = error
        return {"result": pickle.dumps(result)}


def run_tasks(
    work: Callable[[T], R],
    tasks: Sequence[T],
    on_gpus: bool = False,
    in_actors: bool = False,
    most_actors: int | None = None,
) -> Generator[R, None, None]:
    """`work` on each task across the cluster, with results as they finish.

    Only `most_actors` makes an autoscaling cluster grow for actors, beyond the first.
    """
    rows = [{"task": pickle.dumps(task)} for task in tasks]
    queued = _quiet(ray.data.from_items(rows, override_num_blocks=min(len(rows), _MOST_BLOCKS)))
    needs = {"num_cpus": 1, "num_gpus": int(on_gpus)}
    if in_actors:
        room = max(1, count_places(on_gpus))
        most = min(most_actors or room, len(rows))
        pool = ray.data.ActorPoolStrategy(min_size=1, max_size=most, initial_size=min(most, room))
        if is_embedded():  # No node can be lost here, and restartable actors print an error.
            needs["max_restarts"] = 0
        with warnings.catch_warnings(action="ignore"):  # Ray offers no other way to say so.
            results = queued.map(_Runner, fn_constructor_args=(work,), compute=pool, **needs)
    else:
        results = queued.map(lambda row: _Runner(work)(row), **needs)
    batches = results.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow")
    for batch in batches:
        for result in map(pickle.loads, batch["result"].to_pylist()):
            if isinstance(result, UserError):
                raise result
            yield result


def node_cache(gigabytes: float) -> CacheSettings | None:
    """In Ray's own folder, so that it goes when the private cluster or the node does."""
    session = Path(ray._private.worker.global_worker.node.get_session_dir_path())
    return CacheSettings(session / "raydehaze", gigabytes) if gigabytes else None


def stream_batches(
    feed: Feed, start: int, stop: int | None, readers: int = 1
) -> Generator[Batch, None, None]:
    """One rank's batches in order, from a few short segments of the plan that load ahead.

    One long execution would do, but while it is held back its scheduler spins, holding the GIL.
    """
    segments, size = _segments(feed, start, stop), feed.samples_per_step
    with ThreadPoolExecutor(_SEGMENTS_AHEAD) as pool:
        loading = deque([pool.submit(_execute, feed, next(segments), readers)])
        while loading:
            blocks = loading.popleft().result()
            more = itertools.islice(segments, _SEGMENTS_AHEAD - len(loading))
            loading.extend(pool.submit(_execute, feed, steps, readers) for steps in more)
            for block in blocks:
                for row in range(0, len(block["seed"]), size):
                    yield {name: values[row : row + size] for name, values in block.items()}


def _segments(feed: Feed, start: int, stop: int | None) -> Iterator[range]:
    """They start short, so that the first step comes soon."""
    sample_bytes = 3 * feed.data.crop**2 * len(feed.columns)
    most = min(_MOST_SEGMENT_SAMPLES, _MOST_SEGMENT_BYTES // sample_bytes)
    samples = _FIRST_SEGMENT_SAMPLES
    while start != stop:
        end = start + max(1, min(samples, most) // feed.samples_per_step)
        yield range(start, end := min(end, stop or end))
        start, samples = end, min(2 * samples, most)


def _execute(feed: Feed, steps: range, readers: int) -> list[Batch]:
    rows = [{"step": step} for step in steps]
    plan = _quiet(ray.data.from_items(rows, override_num_blocks=min(len(rows), readers)))
    plan.context.execution_options.preserve_order = True
    # Beside the worker, so that pixels cross the network compressed. They reserve no CPU, because
    # they would wait for ever on a node whose workers hold them all.
    loaded = plan.map_batches(
        _load, batch_size=None, fn_args=(feed,), num_cpus=0, label_selector=this_node()
    )
    return list(loaded.iter_batches(batch_size=None, prefetch_batches=0))


def _load(block: Batch, feed: Feed) -> Batch:
    expect_outages()
    return feed.load(block["step"].tolist())
