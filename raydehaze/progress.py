"""Progress and notes, on stderr."""

import io
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 30
_SECONDS_OF_HISTORY = 600  # For the time left. One task can take minutes.
# Markup is off because file names are text, whatever brackets they hold.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Timed(io.TextIOBase):
    """Stderr, with the time before each line."""

    def write(self, text: str) -> int:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S ")
        sys.stderr.writelines(stamp + line for line in text.splitlines(keepends=True))
        return len(text)


def keep_a_log() -> None:
    """For a job, whose output is read later."""
    timed: Any = _Timed()
    console.file = timed
    logging.getLogger(__name__.partition(".")[0]).addHandler(logging.StreamHandler(timed))


class Update(Protocol):
    def __call__(self, share: float, note: str, is_milestone: bool = False) -> None:
        """A job's log has a line for every milestone."""


@contextmanager
def progress_bar(label: str) -> Iterator[Update]:
    """A log file gets a line now and then in place of a bar."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=_SECONDS_OF_HISTORY,
        disable=not console.is_terminal,
    )
    task, last_line = bar.add_task(label, total=1, note="starting"), time.monotonic()

    def update(share: float, note: str, is_milestone: bool = False) -> None:
        nonlocal last_line
        bar.update(task, completed=share, note=note)
        is_due = time.monotonic() - last_line > _SECONDS_BETWEEN_LINES
        if bar.disable and (is_due or (is_milestone and isinstance(console.file, _Timed))):
            left = int(bar.tasks[0].time_remaining or 0)
            remark = f", {left // 60}:{left % 60:02} left" * bool(left)
            console.print(f"{label} {share:.0%}{remark}, {note}")
            last_line = time.monotonic()

    with bar:
        yield update


def with_progress[T](label: str, items: Iterable[T], total: int) -> Iterator[T]:
    began = time.monotonic()
    with progress_bar(label) as update:
        for done, item in enumerate(items, 1):
            yield item
            rate = done / max(time.monotonic() - began, 1e-3)
            update(done / total, f"{done} of {total} tasks, {rate:.3g} a second", done == total)
