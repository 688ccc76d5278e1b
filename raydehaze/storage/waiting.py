"""Lets more threads wait for an object store than there are cores to work on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

REQUESTS_AT_ONCE = 32

_own = threading.local()


def on_a_core[T, R](cores: threading.Semaphore, work: Callable[[T], R], task: T) -> R:
    """`work(task)`, holding one of `cores` except while it waits for a store."""
    with cores:
        _own.cores = cores
        try:
            return work(task)
        finally:
            _own.cores = None


@contextmanager
def waiting() -> Iterator[None]:
    cores, _own.cores = getattr(_own, "cores", None), None
    if cores:
        cores.release()
    try:
        yield
    finally:
        if cores:
            cores.acquire()
        _own.cores = cores
