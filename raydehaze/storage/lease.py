"""Lets one driver at a time write to a run's folder.

A driver keeps rewriting a file named `TURN-ID`, and empties it when it is done. One that has gone
quiet is succeeded by the next turn, and can tell so from a listing. That needs no locking from the
storage, and no clock but the storage's own.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from raydehaze.errors import RunError, UserError
from raydehaze.storage.location import FileEntry, Location

BEAT_SECONDS, EXPIRY_SECONDS = 4.0, 20.0
_RELEASE_SECONDS = 3
_FOLDER = "drivers"


class BusyError(UserError):
    pass


@dataclass(frozen=True)
class Lease:
    folder: Location
    turn: int

    def require(self) -> None:
        """Call this before writing: a driver that was paused may have been succeeded."""
        if _latest(self.folder)[0] > self.turn:
            raise RunError(f"Another driver has taken over the run '{self.folder.parent.name}'.")


@contextmanager
def lease_run(run: Location) -> Iterator[Lease]:
    folder = run / _FOLDER
    turn = _await_vacancy(folder) + 1
    own = folder / f"{turn}-{uuid.uuid4().hex[:8]}"
    own.write(holder := f"process {os.getpid()} on {socket.gethostname()}".encode())
    others = [file for file in _leases(folder) if file.name != own.name]
    if any(_turn(file) >= turn for file in others):
        own.delete()
        raise _busy(run, "a process that started with this one")
    for file in others:
        (folder / file.name).delete()
    done = threading.Event()

    def beat() -> None:
        ended = False
        while not ended:
            ended = done.wait(BEAT_SECONDS)
            with suppress(RunError, UserError):  # The run's own writes report a broken storage.
                own.write(b"" if ended else holder)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield Lease(folder, turn)
    finally:
        done.set()
        heart.join(_RELEASE_SECONDS)


def is_held(run: Location) -> bool:
    """By this machine's clock, so that it writes nothing. Only `lease_run` is sure."""
    held = _latest(run / _FOLDER)[1]
    return any(time.time() - file.modified_ns / 1e9 < EXPIRY_SECONDS for file in held)


def _await_vacancy(folder: Location) -> int:
    """The last turn, once its holder has released it or has been quiet for long enough."""
    turn, held = _latest(folder)
    if not held:
        return turn
    with folder.marker() as marker:
        now = next(file.modified_ns for file in folder.files() if file.name == marker.name)
    quiet = (now - max(file.modified_ns for file in held)) / 1e9
    deadline = time.monotonic() + EXPIRY_SECONDS - quiet
    while time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 4)
        turn, held_now = _latest(folder)
        if not held_now:
            break
        if held_now != held:
            raise _busy(folder.parent, (folder / held_now[0].name).read().decode())
    return turn


def _leases(folder: Location) -> list[FileEntry]:
    return [file for file in folder.files() if file.name[0].isdigit()]


def _turn(file: FileEntry) -> int:
    return int(file.name.partition("-")[0])


def _latest(folder: Location) -> tuple[int, list[FileEntry]]:
    """The last turn, and its files that are not released."""
    leases = _leases(folder)
    turn = max(map(_turn, leases), default=0)
    return turn, [file for file in leases if _turn(file) == turn and file.size]


def _busy(run: Location, holder: str) -> UserError:
    return BusyError(
        f"The run '{run.name}' is in use by {holder}. Stop that one, or choose another run.name."
    )
