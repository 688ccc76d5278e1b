"""Overlaps the making of items with their use."""

import contextlib
import queue
import threading
from collections.abc import Generator, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def prefetch(items: Iterator[T], depth: int, joins: bool = False) -> Generator[T, None, None]:
    """Run an iterator in a thread, at most `depth` items ahead. Closing this stops it.

    With `joins`, closing also waits for the thread, so that what it reads can then be freed.
    """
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
        while joins and producer.is_alive():
            with contextlib.suppress(queue.Empty):
                ready.get(timeout=0.05)
