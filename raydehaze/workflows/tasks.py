"""Runs independent tasks: on Ray Data, or on threads if starting Ray would take longer."""

import os
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from raydehaze.cluster.scope import cluster_scope
from raydehaze.storage import Location
from raydehaze.workflows.progress import with_progress

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8


def on_cluster() -> bool:
    """Whether the user has named a cluster, or has Ray running already."""
    ray = sys.modules.get("ray")
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local") or bool(
        ray and ray.is_initialized()
    )


def spread(
    label: str,
    work: Callable[[T], R],
    tasks: Sequence[T],
    *,
    is_large: bool,
    reads: Sequence[Location] = (),
    writes: Location | None = None,
    threads: int = _MOST_THREADS,
    wants_gpu: bool = False,
) -> Generator[R, None, None]:
    """Results, in any order. Every node must see the files `reads` and the folder `writes`."""
    if not tasks:
        return
    if is_large or on_cluster():
        results = _on_ray(work, tasks, reads, writes, wants_gpu)
    else:
        results = _on_threads(work, tasks, min(threads, os.cpu_count() or 1))
    with closing(results):
        yield from with_progress(label, results, len(tasks))


def _on_threads(
    work: Callable[[T], R], tasks: Sequence[T], threads: int
) -> Generator[R, None, None]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, tasks)
    finally:
        pool.shutdown(cancel_futures=True)


def _on_ray(
    work: Callable[[T], R],
    tasks: Sequence[T],
    reads: Sequence[Location],
    writes: Location | None,
    wants_gpu: bool,
) -> Generator[R, None, None]:
    from raydehaze.cluster import session
    from raydehaze.cluster.access import require_access
    from raydehaze.cluster.data import run_tasks
    from raydehaze.cluster.resources import has_gpus

    with cluster_scope():
        session.connect()
        require_access(reads, writes)
        yield from run_tasks(work, tasks, gpus=wants_gpu and has_gpus())
