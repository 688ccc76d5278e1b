"""The private cluster's temporary folder. It holds the image cache, and goes with its driver."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX, _LOCK, _MARK = "raydehaze-ray-", "driver.lock", "temporary"
_MOST_BYTES = 39  # macOS allows 103 for a socket's path, and Ray adds 64.
_SHORT_PARENT = Path("/tmp")
# Its input ends when the driver does. Ray's processes then write for a few seconds more.
_REAPER = """
import pathlib, shutil, sys, time
sys.stdin.read()
time.sleep(5)
shutil.rmtree(sys.argv[1], ignore_errors=True)
pathlib.Path(sys.argv[2]).unlink(missing_ok=True)
"""


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """It lies in `TMPDIR`. If that path is too long for Ray, this gives a short link to it."""
    _sweep(Path(tempfile.gettempdir()))
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    link = _SHORT_PARENT / folder.name
    is_long = len(os.fsencode(folder)) > _MOST_BYTES
    reaper = [sys.executable, "-I", "-S", "-c", _REAPER, str(folder), str(link)]
    with contextlib.ExitStack() as stack:
        process = subprocess.Popen(
            reaper,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        stack.callback(_remove, folder)
        stack.enter_context(FileLock(folder / _LOCK))
        (folder / _MARK).touch()
        if is_long:
            link.symlink_to(folder)
        yield str(link if is_long else folder)


def _sweep(parent: Path) -> None:
    """What is left when the reaper died with the driver, as in a power cut."""
    for mark in parent.glob(f"{_PREFIX}*/{_MARK}"):
        with contextlib.suppress(Timeout, OSError):  # It is in use, or another user's.
            with FileLock(mark.with_name(_LOCK), blocking=False):
                folder = mark.parent.resolve()
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if (link := _SHORT_PARENT / folder.name).is_symlink():
        link.unlink()
