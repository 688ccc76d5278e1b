"""A folder of generated images, which a rerun replaces and a user's own files never share."""

from collections.abc import Collection, Sequence

from raydehaze.errors import UserError
from raydehaze.storage.location import Location

_RECORD = ".generated.json"


def check_output(folder: Location, sources: Sequence[Location]) -> None:
    for source in sources:
        if source.holds(folder) or folder.holds(source):
            raise UserError(f"{folder} overlaps the input {source}. Choose another --out.")
    folder.check_holds_only(_recorded(folder).__contains__)
    folder.check_writable()


def reserve_output(folder: Location, names: Collection[str]) -> None:
    """Remove what an earlier run wrote, and record what this one will."""
    for name in _recorded(folder).intersection(file.name for file in folder.files()):
        (folder / name).delete()
    (folder / _RECORD).write_json(sorted(names))


def _recorded(folder: Location) -> set[str]:
    return set((folder / _RECORD).read_json()) if (folder / _RECORD).is_file() else set()
