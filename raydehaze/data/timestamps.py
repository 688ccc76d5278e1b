"""Which camera took a frame, and when."""

import contextlib
import re
from datetime import UTC, datetime

# The year comes first: 01-02-2024 could be either of two days.
_DATE_AND_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_./]?(\d\d)[-_./]?(\d\d)(?:[-_ T/]| at )?"
    r"(\d\d)[-_:.h/]?(\d\d)(?:[-_:.m]?(\d\d)(?:\d{3})?)?(?![\d.:\s]*[AP]M\b|\d)",
    re.IGNORECASE,
)
_EPOCH = re.compile(r"(?<!\d)(1\d{9})(?:\d{3})?(?!\d)")


def time_in_name(name: str) -> datetime | None:
    for text in (name.rpartition("/")[2], name):
        for found in _DATE_AND_TIME.finditer(text):
            with contextlib.suppress(ValueError):
                year, month, day, hour, minute, second = (int(n or 0) for n in found.groups())
                return datetime(year, month, day, hour, minute, second)
    if epoch := _EPOCH.search(name.rpartition("/")[2]):
        return datetime.fromtimestamp(int(epoch[1]), UTC).replace(tzinfo=None)
    return None


def camera_of(name: str, time: datetime) -> str:
    """The frame's folders, down to the first that is its date. Empty for the top folder."""
    folders = name.split("/")[:-1]
    date = re.compile(rf"{time.year}([-_.]?\d\d){{0,2}}")
    dated = (place for place, folder in enumerate(folders) if date.fullmatch(folder))
    return "/".join(folders[: next(dated, len(folders))])
