"""Lets more threads wait for an object store than there are cores to work on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

REQUESTS_AT_ONCE = 32

_own = threading.local()


class _Stopped(BaseException):
    """No `Exception`, so that a task does not take it for one file's failure."""


class Cores:
    def __init__(self, count: int) -> None:
        self._free, self.is_stopped = threading.Semaphore(count), False

    def run[T, R](self, work: Callable[[T], R], task: T) -> R:
        """`work(task)`, which holds a core except while it waits for a store."""
        try:
            self.take()
            return work(task)
        finally:
            self.give_back()

    def take(self) -> None:
        self._free.acquire()
        _own.cores = self
        if self.is_stopped:
            raise _Stopped

    def give_back(self) -> None:
        _own.cores = None
        self._free.release()


@contextmanager
def waiting() -> Iterator[None]:
    if cores := getattr(_own, "cores", None):
        cores.give_back()
    try:
        yield
    finally:
        if cores:
            cores.take()
