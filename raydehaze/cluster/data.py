"""The sample plan on Ray Data."""

import functools
import itertools
import sys
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import ray

from raydehaze.cluster.reports import Sender
from raydehaze.cluster.session import on_node
from raydehaze.cluster.tasks import quiet_dataset
from raydehaze.data.cache import CacheSettings
from raydehaze.data.feed import Batch, Feed
from raydehaze.storage.remote import expect_outages

_FIRST_SEGMENT_SAMPLES, _MOST_SEGMENT_SAMPLES, _MOST_SEGMENT_BYTES = 32, 512, 192 << 20
_SEGMENTS_AHEAD, _STEPS_READ_HERE = 2, 32


def node_cache(gigabytes: float) -> CacheSettings | None:
    """In Ray's own folder, so that it goes when the private cluster or the node does."""
    context = ray.get_runtime_context()
    session = Path(context.get_temp_dir(), context.get_session_name())
    return CacheSettings(session / "raydehaze", gigabytes) if gigabytes else None


def stream_batches(
    feed: Feed, start: int, stop: int | None, readers: int = 1, driver: Sender | None = None
) -> Generator[Batch, None, None]:
    """One rank's batches in order, from a few short segments of the plan that load ahead.

    One long execution would do, but while it is held back its scheduler spins, holding the GIL.
    """
    # Ray Data's processes take seconds to start, so they do that once training is under way.
    here = range(start, stop or sys.maxsize)[:_STEPS_READ_HERE]
    first = (feed.load([step]) for step in here)
    segments, size = _segments(feed, here.stop, stop), feed.samples_per_step
    yield from itertools.islice(first, _STEPS_READ_HERE // 2)
    with ThreadPoolExecutor(_SEGMENTS_AHEAD) as pool:
        early = itertools.islice(segments, 1)
        loading = deque(pool.submit(_execute, feed, steps, readers, driver) for steps in early)
        yield from first
        while loading:
            blocks = loading.popleft().result()
            more = itertools.islice(segments, _SEGMENTS_AHEAD - len(loading))
            loading.extend(pool.submit(_execute, feed, steps, readers, driver) for steps in more)
            for block in blocks:
                for row in range(0, len(block["seed"]), size):
                    yield {name: values[row : row + size] for name, values in block.items()}


def _segments(feed: Feed, start: int, stop: int | None) -> Iterator[range]:
    """They start short, so that the first is ready soon."""
    sample_bytes = 3 * feed.config.data.crop**2 * len(feed.columns)
    most = min(_MOST_SEGMENT_SAMPLES, _MOST_SEGMENT_BYTES // sample_bytes)
    samples = _FIRST_SEGMENT_SAMPLES
    while start != stop:
        end = start + max(1, min(samples, most) // feed.samples_per_step)
        yield range(start, end := min(end, stop or end))
        start, samples = end, min(2 * samples, most)


def _execute(feed: Feed, steps: range, readers: int, driver: Sender | None) -> list[Batch]:
    plan = quiet_dataset(f"feed-rank-{feed.rank}", [{"step": step} for step in steps], readers)
    plan.context.execution_options.preserve_order = True
    # Beside the worker, so that pixels cross the network compressed. They reserve no CPU, because
    # they would wait for ever on a node whose workers hold them all.
    loaded = plan.map_batches(
        _load, batch_size=None, fn_args=(feed, driver), num_cpus=0, label_selector=on_node()
    )
    return list(loaded.iter_batches(batch_size=None, prefetch_batches=0))


def _load(block: Batch, feed: Feed, driver: Sender | None) -> Batch:
    expect_outages()
    _stay_alive()
    with driver.forwarding_warnings() if driver else nullcontext():
        return feed.load(block["step"].tolist())


@functools.cache
def _stay_alive() -> ray.ObjectRef:
    """Ray ends an idle process unless it owns an object, and starting another takes seconds."""
    return ray.put(None)
