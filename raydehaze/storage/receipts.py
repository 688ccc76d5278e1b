"""Tells that work is done: a receipt, under a key of all that the work depends on.

A changed input or setting gives another key, so stale work is never found.
"""

from collections.abc import Mapping
from typing import Any

from raydehaze.storage.location import Location, digest


class Receipts:
    """A folder of them. Any number of processes may add to it at once."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def add(self, results: Mapping[str, Any]) -> None:
        """Each finished piece's result, by its key. Call it after the outputs are written."""
        (self._folder / f"{digest(sorted(results))}.receipt").write_json(results)

    def find(self, key: str) -> Any:
        """The result that was added alone under this key, or None."""
        file = self._folder / f"{digest([key])}.receipt"
        return file.read_json()[key] if file.is_file() else None

    def load(self) -> dict[str, Any]:
        names = [file.name for file in self._folder.files() if file.name.endswith(".receipt")]
        return {k: v for name in names for k, v in (self._folder / name).read_json().items()}
