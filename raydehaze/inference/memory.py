"""Keeps glibc from handing activations back to the kernel, only to fault them in again."""

import contextlib
import ctypes
import functools
import platform
import threading
from collections.abc import Iterator

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # mallopt's parameters.
_KEEP_ALL = {_TRIM_THRESHOLD: -1, _MMAP_MAX: 0}
# Any mallopt ends glibc's own tuning, so this is where that tuning stops, with more kept spare.
_KEEP_SOME = {_TRIM_THRESHOLD: 256 << 20, _MMAP_THRESHOLD: 32 << 20, _MMAP_MAX: 65536}

_lock, _users = threading.Lock(), 0


@contextlib.contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """For the whole process, until the last thread that is inside leaves."""
    _count_users(1)
    try:
        yield
    finally:
        _count_users(-1)


def _count_users(change: int) -> None:
    global _users
    with _lock:
        _users += change
        if library := _glibc():
            for parameter, value in (_KEEP_ALL if _users else _KEEP_SOME).items():
                library.mallopt(parameter, value)


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
