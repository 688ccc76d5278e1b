"""Tells the user what a run waits for, when its workers fall silent on a joined cluster."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import ray

from raydehaze.cluster.nodes import address_of
from raydehaze.cluster.resources import Workers, count_places
from raydehaze.cluster.session import is_embedded, live_nodes
from raydehaze.errors import abridge

_SILENCE_SECONDS, _SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_NOTES = 10, 3, 300
_log = logging.getLogger(__name__)


class Watch:
    def __init__(self, workers: Workers) -> None:
        self._workers, self._heard_at, self._has_begun = workers, time.monotonic(), False
        self._seen = {node["NodeID"]: address_of(node) for node in live_nodes()}

    def heard(self) -> None:
        self._heard_at, self._has_begun = time.monotonic(), True

    def obstacle(self) -> str | None:
        """None if nothing is in the way: a long step or validation is silent too."""
        nodes, workers = live_nodes(), self._workers
        self._seen |= (alive := {node["NodeID"]: address_of(node) for node in nodes})
        if time.monotonic() - self._heard_at < _SILENCE_SECONDS:
            return None
        with ThreadPoolExecutor(32) as pool:
            if silent := list(filter(None, pool.map(_unless_it_answers, nodes))):
                return f"Waiting for the node(s) {abridge(silent)}, which cannot be reached."
        needed = f"{workers.least} worker(s) of {workers.threads} CPU(s)"
        needed += " and a GPU" * workers.use_gpu
        if (room := count_places(workers.use_gpu, workers.threads)) < workers.least:
            lost = sorted({self._seen[node] for node in self._seen.keys() - alive.keys()})
            return (
                f"Waiting for nodes: the run needs {needed}, and the cluster has room for {room}"
                + f" since it lost {abridge(lost)}" * bool(lost)
                + ". Unless it grows by itself, start Ray on a node again, or resume with fewer "
                "cluster.workers."
            )
        groups = [] if self._has_begun else ray.util.placement_group_table().values()
        if any(group["state"] == "PENDING" for group in groups):
            return f"Waiting for other jobs to leave room for {needed}."
        return None


@contextmanager
def watching(workers: Workers) -> Iterator[Watch]:
    watch, done = Watch(workers), threading.Event()

    def look() -> None:
        said, said_at = None, 0.0
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            obstacle = watch.obstacle()
            if obstacle and (
                obstacle != said or time.monotonic() > said_at + _SECONDS_BETWEEN_NOTES
            ):
                _log.warning(obstacle)
                said_at = time.monotonic()
            said = obstacle

    if is_embedded():
        done.set()
    (watcher := threading.Thread(target=look, daemon=True)).start()
    try:
        yield watch
    finally:
        done.set()
        watcher.join()


def _unless_it_answers(node: dict[str, Any]) -> str | None:
    try:
        socket.create_connection((address_of(node), node["NodeManagerPort"]), timeout=3).close()
    except OSError:
        return address_of(node)
    return None
