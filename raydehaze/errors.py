"""The failures that are reported as one message, without a traceback or a secret."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_NAME = re.compile(r"(SECRET|PASSWORD|PASSWD|TOKEN|_KEY|CONNECTION_STRING)$", re.IGNORECASE)
_SHORTEST_SECRET = 8  # A shorter one may well be part of other text.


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


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def redact(text: object) -> str:
    """The text without the credentials of any URL in it, or any secret of the environment."""
    clean = _URL_CREDENTIALS.sub("", str(text))
    for name, value in os.environ.items():
        if is_secret_name(name) and len(value) >= _SHORTEST_SECRET:
            clean = clean.replace(value, f"<{name}>")
    return clean


def refuse_secrets(text: str, label: str) -> None:
    """For text that is stored, or sent with a job."""
    if redact(text) != text:
        raise UserError(
            f"{label} holds a credential, and others could read it in a job or a stored model. "
            "Credentials belong in the environment of the cluster's nodes."
        )


def last_line(error: object) -> str:
    """Of an error that holds another process's traceback, this is the cause."""
    return str(error).strip().rpartition("\n")[2]


def legible(name: str) -> str:
    """A file's name as text that can be stored. Bytes that are not UTF-8 are spelt out."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
