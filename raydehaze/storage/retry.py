"""Waits out a service that has stopped answering: an object store, MLflow or the Jobs API."""

import logging
import textwrap
import time
from collections.abc import Callable, Iterator

from raydehaze.errors import RunError, redact

PATIENCE_SECONDS = 20 * 60
_LONGEST_PAUSE = 5
_silent: set[str] = set()  # So that many threads announce one outage once.
_log = logging.getLogger(__name__)


class OutageError(RunError):
    pass


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that it wraps."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def is_passing(status: int) -> bool:
    """Whether an HTTP status says that the same request may work later."""
    return status >= 500 or status in (408, 429)


def retry[T](call: Callable[[], T], service: str, may_pass: Callable[[Exception], bool]) -> T:
    """`call()`, again and again while it fails in a way that may pass."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.25
    while True:
        try:
            result = call()
        except Exception as error:
            if not may_pass(error):
                raise
            if time.monotonic() > deadline:
                raise OutageError(
                    f"{service} has not answered for {PATIENCE_SECONDS // 60} minutes: "
                    + redact(error)
                ) from None
            if service not in _silent:
                _silent.add(service)
                cause = textwrap.shorten(redact(error), 200)
                _log.warning(f"{service} does not answer. Trying again until it does. ({cause})")
            time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
        else:
            if service in _silent:
                _silent.discard(service)
                _log.warning(f"{service} answers again.")
            return result
