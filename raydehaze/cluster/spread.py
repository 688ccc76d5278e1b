"""Runs independent tasks: on Ray Data, or on threads if starting Ray would take longer."""

import functools
import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil

from raydehaze.cluster.address import cluster_address
from raydehaze.cluster.scope import cluster_scope
from raydehaze.errors import UserError
from raydehaze.progress import with_progress
from raydehaze.storage.location import Location
from raydehaze.storage.waiting import Cores

_MOST_THREADS = 8  # Beyond this they wait for the GIL, and processes do better.
_THREADS_A_CORE_WHEN_FAR = 8
_FEW_IMAGES, _IMAGES_WORTH_RAY = 8, 1000
_BYTES_FOR_AN_IMAGE = 5 << 30  # Full HD, whole, through the largest network.


def _on_cluster() -> bool:
    """Whether the user has named a cluster, or has Ray running already."""
    ray = sys.modules.get("ray")
    return bool(cluster_address() or (ray and ray.is_initialized()))


def _is_one_device(device: str) -> bool:
    return device == "mps" or ":" in device


def spread[T, R](
    label: str,
    work: Callable[[T], R],
    tasks: Sequence[T],
    *,
    is_large: bool,
    reads: Sequence[Location],
    writes: Location,
    threads: int = _MOST_THREADS,
    wants_gpu: bool = False,
) -> Generator[R, None, None]:
    """Results, in any order. Every node must see the files `reads` and the folder `writes`."""
    if _on_cluster() or (is_large and (os.cpu_count() or 1) > _MOST_THREADS):
        results = _on_ray(label, work, tasks, reads, writes, "auto" if wants_gpu else "cpu")
    else:
        results = _on_threads(work, tasks, threads, 2 if _is_far(*reads, writes) else 1)
    return _shown(label, results, len(tasks))


def spread_models[T, R](
    label: str,
    work: Callable[[T], R],
    tasks: Sequence[T],
    images: int,
    reads: Sequence[Location],
    writes: Location | None,
    workers: int | None,
    device: str,
) -> Generator[R, None, None]:
    """As `spread`, for `work` that holds models: each of Ray's actors gets it once, and keeps it.

    A task has one torch thread. That uses cores best, and rounds alike on any number of workers.
    """
    if workers is not None and workers < 1:
        raise UserError(f"--workers must be at least 1, not {workers}.")
    is_large = images > _IMAGES_WORTH_RAY and not _is_one_device(device)
    if workers or (images > _FEW_IMAGES if _on_cluster() else is_large):
        single = functools.partial(_on_one_thread, work)
        results = _on_ray(label, single, tasks, reads, writes, device, in_actors=True, most=workers)
        yield from _shown(label, results, len(tasks))
    else:
        # These tasks hold next to nothing while they wait, so many can.
        waiters = _THREADS_A_CORE_WHEN_FAR if _is_far(*reads, writes) else 1
        with images_at_once(device) as threads:
            yield from _shown(label, _on_threads(work, tasks, threads, waiters), len(tasks))


@contextmanager
def images_at_once(device: str = "cpu") -> Iterator[int]:
    """How many this machine can run side by side, while each has one torch thread."""
    import torch

    cores, room = torch.get_num_threads(), psutil.virtual_memory().available // _BYTES_FOR_AN_IMAGE
    if device == "mps" or (device != "cpu" and torch.cuda.is_available()):
        room = 1  # Several could exhaust a GPU's memory, and would skew each other's latency.
    with _one_torch_thread():
        yield max(1, min(_MOST_THREADS, cores, room))


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    import torch

    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(cores)


def _shown[R](
    label: str, results: Generator[R, None, None], total: int
) -> Generator[R, None, None]:
    with closing(results):
        yield from with_progress(label, results, total) if total else ()


def _on_one_thread[T, R](work: Callable[[T], R], task: T) -> R:
    with _one_torch_thread():
        return work(task)


def _on_threads[T, R](
    work: Callable[[T], R], tasks: Sequence[T], most: int, threads_a_core: int
) -> Generator[R, None, None]:
    cores = Cores(count := min(most, os.cpu_count() or 1))
    pool = ThreadPoolExecutor(count * threads_a_core)
    try:
        yield from pool.map(functools.partial(cores.run, work), tasks)
    finally:
        cores.is_stopped = True
        pool.shutdown(cancel_futures=True)


def _is_far(*places: Location | None) -> bool:
    return any(place and not place.is_local for place in places)


def _on_ray[T, R](
    name: str,
    work: Callable[[T], R],
    tasks: Sequence[T],
    reads: Sequence[Location],
    writes: Location | None,
    device: str,
    in_actors: bool = False,
    most: int | None = None,
) -> Generator[R, None, None]:
    from raydehaze.cluster import session
    from raydehaze.cluster.access import guarded, require_access
    from raydehaze.cluster.gpus import gpus_work, has_gpus
    from raydehaze.cluster.tasks import run_in_actors, run_tasks

    with cluster_scope():
        session.connect()
        require_access(reads, writes)
        if not session.is_embedded() and _is_one_device(device) and device != "cuda:0":
            raise UserError(
                f"Ray gives out a cluster's devices. Use 'cuda' in place of '{device}'."
            )
        # An actor that reserves a GPU sees only that one, so a chosen device is not reserved.
        is_chosen = session.is_embedded() and _is_one_device(device)
        may_reserve = device != "cpu" and not is_chosen
        on_gpus = may_reserve and has_gpus() and gpus_work(is_required=device != "auto")
        if may_reserve and device != "auto" and not on_gpus:
            raise UserError("The cluster has no GPU. Use the device 'cpu'.")
        with guarded(work, writes) as checked:
            if in_actors:
                yield from run_in_actors(name, checked, tasks, on_gpus, most)
            else:
                yield from run_tasks(name, checked, tasks, on_gpus)
