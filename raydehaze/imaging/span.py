"""A part of a video, by its start and its duration."""

import math
import re
from dataclasses import dataclass
from typing import Self

from raydehaze.errors import UserError

_TIME = re.compile(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)")


@dataclass(frozen=True)
class Span:
    start: float = 0  # Seconds from the video's beginning.
    end: float = math.inf

    @classmethod
    def of(cls, start: str | float | None, duration: str | float | None) -> Self:
        first = 0 if start is None else _seconds(start, "--start")
        length = math.inf if duration is None else _seconds(duration, "--duration")
        if not length:
            raise UserError("--duration must be above 0.")
        return cls(first, first + length)


def _seconds(time: str | float, option: str) -> float:
    if not _TIME.fullmatch(text := str(time).strip().removesuffix("s")):
        raise UserError(f"Write {option} in seconds, or as MM:SS or HH:MM:SS, not as '{time}'.")
    return math.fsum(float(part) * 60**n for n, part in enumerate(reversed(text.split(":"))))
