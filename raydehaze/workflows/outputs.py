"""A folder of generated images, which a rerun replaces and a user's own files never share."""

from collections.abc import Collection, Sequence

from raydehaze.errors import UserError, abridge
from raydehaze.storage import Location, is_hidden

_RECORD = ".generated.json"


def check_output(folder: Location, sources: Sequence[Location]) -> None:
    for source in sources:
        if source.holds(folder) or folder.holds(source):
            raise UserError(f"{folder} overlaps the input {source}. Choose another --out.")
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give a new or empty folder.")
    own = _recorded(folder)
    visible = (file.name for file in folder.files() if not is_hidden(file.name))
    if foreign := [name for name in visible if name not in own]:
        raise UserError(
            f"{folder} holds other files ({abridge(foreign, 3)}). Give an empty folder."
        )
    folder.check_writable()


def reserve_output(folder: Location, names: Collection[str]) -> None:
    """Remove what an earlier run wrote, and record what this one will."""
    for name in _recorded(folder).intersection(file.name for file in folder.files()):
        (folder / name).delete()
    (folder / _RECORD).write_json(sorted(names))


def _recorded(folder: Location) -> set[str]:
    return set((folder / _RECORD).read_json()) if (folder / _RECORD).is_file() else set()
