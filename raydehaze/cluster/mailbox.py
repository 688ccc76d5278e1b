"""Carries messages from workers to the driver, without making the workers wait."""

import threading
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

    def put(self, letter: Any) -> None:
        self._letters.append(letter)

    def take(self) -> list[Any]:
        letters, self._letters = self._letters, []
        return letters


@contextmanager
def relay(receive: Callable[[Any], None]) -> Iterator[Any]:
    """An actor with `put`. Every letter reaches `receive`, in order, before the block ends."""
    here = on_node(ray.get_runtime_context().get_node_id())
    mailbox = ray.remote(num_cpus=0, scheduling_strategy=here)(_Mailbox).remote()
    done = threading.Event()

    def deliver() -> None:
        last_round = False
        while not last_round:
            last_round = done.wait(RELAY_SECONDS)
            for letter in ray.get(mailbox.take.remote()):
                receive(letter)

    with ThreadPoolExecutor(1) as courier:
        delivery = courier.submit(deliver)
        try:
            yield mailbox
        finally:
            done.set()
        delivery.result()
    ray.kill(mailbox)
