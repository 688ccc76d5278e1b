"""Carries reports and warnings to the driver, and a call to stop back. No worker waits."""

import logging
import math
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray

from raydehaze.cluster.session import on_node

RELAY_SECONDS = 0.5
_SECONDS_BETWEEN_REPEATS = 30  # Every process meets the same outage.
_package_log = logging.getLogger(__name__.partition(".")[0])


class _Warning(str):
    pass


class _Forwarder(logging.Handler):
    def __init__(self, post: Callable[[_Warning], object]) -> None:
        super().__init__(logging.WARNING)
        self._post = post

    def emit(self, record: logging.LogRecord) -> None:
        self._post(_Warning(record.getMessage()))


class _Inbox:
    """It holds messages pickled, or its process would import torch to read the first."""

    def __init__(self) -> None:
        self._messages: list[bytes] = []
        self._undelivered = 0
        self._stop = self._used = False

    def put(self, message: bytes) -> bool:
        self._messages.append(message)
        self._undelivered += 1
        self._used = True
        return self._stop

    def take(self) -> list[bytes]:
        messages, self._messages = self._messages, []
        return messages

    def confirm(self, messages: int, stop: bool) -> None:
        self._undelivered -= messages
        self._stop |= stop

    def answer(self) -> bool | None:
        return None if self._undelivered else self._stop

    def is_used(self) -> bool:
        return self._used


class Sender:
    """A worker's end."""

    def __init__(self, inbox: Any) -> None:
        self._inbox, self._reply, self._stop = inbox, None, False

    def send(self, message: Any) -> None:
        reply = self._post(message)
        self._reply = self._reply or reply

    @contextmanager
    def forwarding_warnings(self) -> Iterator[None]:
        """A worker's own log stays on its node, where the user never looks."""
        _package_log.addHandler(forwarder := _Forwarder(self._post))
        try:
            yield
        finally:
            _package_log.removeHandler(forwarder)

    def told_to_stop(self) -> bool:
        """By the replies that have come so far."""
        if self._reply and ray.wait([self._reply], timeout=0)[0]:
            self._stop, self._reply = _unless_gone(self._reply), None
        return self._stop

    def is_unwanted(self) -> bool:
        """Whether the driver has called a stop, or has left, before this worker began."""
        return bool(_unless_gone(self._inbox.answer.remote()))

    def ask(self, message: Any) -> bool:
        """Wait until the message is delivered. True if the receiver has answered True to any."""
        self.send(message)
        while (answer := _unless_gone(self._inbox.answer.remote())) is None:
            time.sleep(0.02)
        return bool(answer)

    def send_last(self, message: Any) -> None:
        _unless_gone(self._post(message))

    def call_stop(self) -> None:
        self._inbox.confirm.remote(0, True)

    def has_sent(self) -> bool:
        """Whether any worker has. On a busy node, delivery can be seconds behind."""
        return bool(ray.get(self._inbox.is_used.remote()))

    def _post(self, message: Any) -> Any:
        return self._inbox.put.remote(pickle.dumps(message))


def _unless_gone(reply: Any) -> Any:
    """A driver that has left counts as a call to stop, or Ray would restart its workers."""
    try:
        return ray.get(reply)
    except ray.exceptions.ActorDiedError:
        return True


@contextmanager
def relay(
    receive: Callable[[Any], bool | None] = lambda _: None, seconds: float = RELAY_SECONDS
) -> Iterator[Sender]:
    """Every message reaches `receive`, in order, before the block ends.

    If `receive` fails, the workers are told to stop, and its error ends the block.
    """
    inbox = ray.remote(num_cpus=0, label_selector=on_node())(_Inbox).remote()
    done, errors = threading.Event(), list[Exception]()
    warned_at: dict[str, float] = {}

    def answer(message: Any) -> bool | None:
        if isinstance(message, _Warning):
            gist = message.partition(" (")[0]
            if time.monotonic() - warned_at.get(gist, -math.inf) > _SECONDS_BETWEEN_REPEATS:
                warned_at[gist] = time.monotonic()
                _package_log.warning(message)
            return None
        try:
            return receive(message)
        except Exception as error:
            errors.append(error)
            return True

    def deliver() -> None:
        last_round = False
        while not last_round:
            last_round = done.wait(seconds)
            messages = map(pickle.loads, ray.get(inbox.take.remote()))
            if answers := [answer(message) for message in messages]:
                inbox.confirm.remote(len(answers), any(answers))

    courier = threading.Thread(target=deliver)
    courier.start()
    try:
        yield Sender(inbox)
    finally:
        done.set()
        courier.join()
        ray.kill(inbox)
        if errors:
            raise errors[0]
