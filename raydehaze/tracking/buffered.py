"""Sends to MLflow in the background, in order, and keeps what it cannot send yet."""

import logging
import queue
import threading
from collections.abc import Callable

from raydehaze.errors import RunError, UserError, redact
from raydehaze.storage.retry import OutageError

_Send = Callable[[], object]
_log = logging.getLogger(__name__)


class BufferedLogger:
    def __init__(self, guard: Callable[[], None]) -> None:
        """`guard` raises if this process may no longer write."""
        self._guard = guard
        self._failure: Exception | None = None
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
            raise self._failure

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
            except OutageError:  # Training goes on meanwhile, so there is no limit.
                continue
            except (RunError, UserError) as error:  # The lease or the credentials are gone.
                self._failure = error
            except Exception as error:
                _log.warning(f"MLflow did not take a part of the run: {redact(error)}")
            return
