"""The time that a run has trained for, without its stalls. It is the same on all ranks."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from raydehaze.training.runtime import Runtime

_LEAST_STALL_SECONDS = 3  # A shorter wait is the ordinary cost of slow storage.
_log = logging.getLogger(__name__)


class Clock:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._origin, self._stalled = runtime, 0.0, 0.0

    def start(self, seconds: float) -> None:
        self._runtime.largest(0)  # Only once every rank is ready.
        self._origin, self._stalled = time.monotonic() - seconds, 0.0

    @contextmanager
    def waiting_for_data(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        if (waited := time.monotonic() - began) >= _LEAST_STALL_SECONDS:
            self._stalled += waited

    def tick(self, stops: bool) -> tuple[float, bool]:
        """The seconds so far, and whether any rank `stops`. All ranks call it after each step."""
        # Each rank's own time: a GPU's host may be here before a peer's stall has ended.
        own = time.monotonic() - self._origin, self._stalled, stops
        seconds, stalled, any_stops = self._runtime.largest(*own)
        if stalled > 3 * _LEAST_STALL_SECONDS and self._runtime.rank == 0:
            _log.warning(f"Training waited {stalled:.0f} s for data, outside any train.minutes.")
        self._origin, self._stalled = self._origin + stalled, 0.0
        return seconds - stalled, bool(any_stops)
