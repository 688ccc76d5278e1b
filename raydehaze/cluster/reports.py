"""Carries letters from workers to the driver, and a call to stop back, without making them wait."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray

from raydehaze.cluster.session import on_node

RELAY_SECONDS = 0.5


class _Inbox:
    def __init__(self) -> None:
        self._letters: list[Any] = []
        self._undelivered = 0
        self._stop = False

    def put(self, letter: Any) -> bool:
        self._letters.append(letter)
        self._undelivered += 1
        return self._stop

    def take(self) -> list[Any]:
        letters, self._letters = self._letters, []
        return letters

    def confirm(self, letters: int, stop: bool) -> None:
        self._undelivered -= letters
        self._stop |= stop

    def answer(self) -> bool | None:
        return None if self._undelivered else self._stop


class Sender:
    """A worker's end."""

    def __init__(self, inbox: Any) -> None:
        self._inbox, self._reply, self._stop = inbox, None, False

    def send(self, letter: Any) -> None:
        reply = self._inbox.put.remote(letter)
        self._reply = self._reply or reply

    def told_to_stop(self) -> bool:
        """By the replies that have come so far."""
        if self._reply and ray.wait([self._reply], timeout=0)[0]:
            self._stop, self._reply = ray.get(self._reply), None
        return self._stop

    def ask(self, letter: Any) -> bool:
        """Wait until the letter is delivered. True if the receiver has answered True to any."""
        self.send(letter)
        while (answer := ray.get(self._inbox.answer.remote())) is None:
            time.sleep(0.1)
        return bool(answer)

    def send_last(self, letter: Any) -> None:
        ray.get(self._inbox.put.remote(letter))

    def call_stop(self) -> None:
        self._inbox.confirm.remote(0, True)


@contextmanager
def relay(receive: Callable[[Any], bool | None]) -> Iterator[Sender]:
    """Every letter reaches `receive`, in order, before the block ends.

    If `receive` fails, the workers are told to stop, and its error ends the block.
    """
    inbox = ray.remote(num_cpus=0, label_selector=on_node())(_Inbox).remote()
    done, errors = threading.Event(), list[Exception]()

    def answer(letter: Any) -> bool | None:
        try:
            return receive(letter)
        except Exception as error:
            errors.append(error)
            return True

    def deliver() -> None:
        last_round = False
        while not last_round:
            last_round = done.wait(RELAY_SECONDS)
            if answers := [answer(letter) for letter in ray.get(inbox.take.remote())]:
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
