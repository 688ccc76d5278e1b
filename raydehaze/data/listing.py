"""Sorts a folder's files into those that are wanted and those that are left out."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from raydehaze.errors import UserError, abridge
from raydehaze.imaging.files import is_image, is_litter, is_map, is_photo, why_unsupported
from raydehaze.imaging.video import is_video
from raydehaze.storage.location import FileEntry, Location
from raydehaze.storage.made import results_among

_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Found:
    files: list[FileEntry]
    results: list[str]  # Of `dehaze`. They are not hazy, and not the truth either.
    others: list[str]

    def notes(self) -> list[str]:
        kinds = {
            "result(s) of `dehaze`, by the records under .dehazed/,": self.results,
            "video(s), GIFs, raw files or the like": [
                name
                for name in self.others
                if is_video(name) or is_image(name) or why_unsupported(name)
            ],
        }
        listed = ((kind, names) for kind, names in kinds.items() if names)
        return [f"{len(names)} {kind} are not used: {abridge(names, 3)}" for kind, names in listed]


def refuse_archive(file: Location) -> None:
    if file.name.lower().endswith(_ARCHIVES):
        raise UserError(f"{file} is an archive. Unpack it, and give the folder.")


def find_files(root: Location, is_wanted: Callable[[str], bool], kind: str = "images") -> Found:
    """A folder that holds nothing but results was chosen for them."""
    if root.is_file():
        refuse_archive(root)
        raise UserError(f"{root} is a file. Give the folder that holds the {kind}.")
    everything = root.files()
    visible = [file for file in everything if not is_litter(file.name)]
    others = [file.name for file in visible if not is_wanted(file.name)]
    if not (wanted := [file for file in visible if is_wanted(file.name)]):
        for name in others:
            refuse_archive(root / name)
            if why := why_unsupported(name):
                raise UserError(f"Cannot read {root / name}: {why}.")
        fault = f"holds no {kind}" if root.exists() else "does not exist"
        raise UserError(f"{root} {fault}. Check the path.")
    made = results_among(root, everything)
    if not (originals := [file for file in wanted if file.name not in made]):
        return Found(wanted, [], others)
    return Found(originals, [file.name for file in wanted if file.name in made], others)


def list_images(root: Location, maps_too: bool = False) -> list[FileEntry]:
    found = find_files(root, is_map if maps_too else is_photo)
    for note in found.notes():
        _log.warning(note)
    return found.files
