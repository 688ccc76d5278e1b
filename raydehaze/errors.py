"""The failures that are reported as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake that the user can fix. The message names the cause and the fix."""


class RunError(RuntimeError):
    """Work that started and could not finish. The message starts with the root cause."""


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them."""
    names = sorted(known)
    if nearest := get_close_matches(typed, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."


def abridge(items: Iterable[str], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    listed = list(items)
    rest = [f"and {len(listed) - most} more"] if len(listed) > most else []
    return separator.join(listed[:most] + rest)
