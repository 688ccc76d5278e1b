"""Carries messages from workers to the driver, without making the workers wait."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import ray

from raydehaze.cluster.session import on_node

RELAY_SECONDS = 0.5


class _Mailbox:
    def __init__(self) -> None:
        self._letters: list[Any] = []
        self._count = self._delivered = 0
        self._stop = False

    def put(self, letter: Any) -> int:
        self._letters.append(letter)
        self._count += 1
        return self._count

    def take(self) -> list[Any]:
        letters, self._letters = self._letters, []
        return letters

    def confirm(self, letters: int, stop: bool) -> None:
        self._delivered += letters
        self._stop |= stop

    def answer(self, number: int) -> bool | None:
        return self._stop if self._delivered >= number else None


def ask(mailbox: Any, letter: Any) -> bool:
    """Wait until the letter is delivered. True if the receiver has answered True to any so far."""
    number = mailbox.put.remote(letter)
    while (answer := ray.get(mailbox.answer.remote(number))) is None:
        time.sleep(0.1)
    return bool(answer)


@contextmanager
def relay(receive: Callable[[Any], bool | None]) -> Iterator[Any]:
    """An actor with `put`. Every letter reaches `receive`, in order, before the block ends."""
    here = on_node(ray.get_runtime_context().get_node_id())
    mailbox = ray.remote(num_cpus=0, scheduling_strategy=here)(_Mailbox).remote()
    done = threading.Event()

    def deliver() -> None:
        last_round = False
        while not last_round:
            last_round = done.wait(RELAY_SECONDS)
            if answers := [receive(letter) for letter in ray.get(mailbox.take.remote())]:
                mailbox.confirm.remote(len(answers), any(answers))

    with ThreadPoolExecutor(1) as courier:
        delivery = courier.submit(deliver)
        try:
            yield mailbox
        finally:
            done.set()
        delivery.result()
    ray.kill(mailbox)
