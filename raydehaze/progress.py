"""Progress and notes, on stderr."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 30
# Markup is off because file names are text, whatever brackets they hold.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Gives `update(share done, note)`. A log file gets a line now and then in place of a bar."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )
    task, last_line = bar.add_task(label, total=1, note="starting"), time.monotonic()

    def update(share: float, note: str) -> None:
        nonlocal last_line
        bar.update(task, completed=share, note=note)
        if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            minutes, seconds = divmod(int(bar.tasks[0].time_remaining or 0), 60)
            console.print(f"{label} {share:.0%}, {minutes}:{seconds:02} left, {note}")
            last_line = time.monotonic()

    with bar:
        yield update


def with_progress[T](label: str, items: Iterable[T], total: int) -> Iterator[T]:
    with progress_bar(label) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done / total, f"{done} of {total}")
