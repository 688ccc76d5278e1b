"""Sends to MLflow in the background, in order, and keeps what it cannot send yet."""

import logging
import queue
import threading
from collections.abc import Callable
from http import HTTPStatus

import requests
from mlflow.exceptions import MlflowException

from raydehaze.errors import RunError, UserError, redact
from raydehaze.storage.retry import OutageError, retry

_Send = Callable[[], object]
_REFUSALS = ("INVALID_PARAMETER_VALUE", "INVALID_STATE", "RESOURCE_DOES_NOT_EXIST", "BAD_REQUEST")
_log = logging.getLogger(__name__)


class BufferedLogger:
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
            except OutageError:
                continue
            except (RunError, UserError) as error:
                self._failure = str(error)
                return
            try:
                # Training goes on meanwhile, so even a proxy's 404 is worth waiting out.
                retry(send, "MLflow", lambda error: not _is_refusal(error))
            except OutageError:
                continue
            except (MlflowException, requests.HTTPError) as error:
                _log.warning(f"MLflow refused a part of the run: {redact(error)}")
            return


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, requests.HTTPError):
        return getattr(error.response, "status_code", None) == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    return isinstance(error, MlflowException) and error.error_code in _REFUSALS
