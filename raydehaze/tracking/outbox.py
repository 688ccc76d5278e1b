"""Sends to MLflow in the background, in order, and keeps what it cannot send yet."""

import queue
import threading
from collections.abc import Callable

from raydehaze.errors import RunError, redact
from raydehaze.outages import OutageError

_Send = Callable[[], object]


class Outbox:
    def __init__(self, guard: Callable[[], None]) -> None:
        """`guard` raises if this process may no longer write."""
        self._guard, self._failure = guard, ""
        self._sends: queue.SimpleQueue[_Send | threading.Event | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def post(self, send: _Send) -> None:
        self._raise_refusal()
        self._sends.put(send)

    def flush(self, seconds: float) -> bool:
        """Whether all was sent in time."""
        self._sends.put(sent := threading.Event())
        in_time = sent.wait(seconds)
        self._raise_refusal()
        return in_time

    def close(self) -> None:
        self._sends.put(None)

    def _raise_refusal(self) -> None:
        if self._failure:
            raise RunError(self._failure)

    def _work(self) -> None:
        while item := self._sends.get():
            if isinstance(item, threading.Event):
                item.set()
            else:
                self._send(item)

    def _send(self, send: _Send) -> None:
        while not self._failure:
            try:
                self._guard()
                send()
                return
            except OutageError:  # Training goes on meanwhile, so there is no reason to give up.
                continue
            except Exception as error:
                self._failure = redact(error)
