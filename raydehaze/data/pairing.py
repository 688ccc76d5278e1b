"""Pairs hazy and clear files by the keys in their names, never by sort order."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from raydehaze.errors import UserError, abridge

_HAZY = ("hazy", "haze", "fog", "foggy", "input", "in", "lq", "synthetic")
_CLEAR = ("clear", "clean", "gt", "groundtruth", "target", "hq", "original", "reference")
_DEPTH = ("depth", "depths", "depthmaps")
_ROLES = (
    dict.fromkeys(_HAZY, "hazy") | dict.fromkeys(_CLEAR, "clear") | dict.fromkeys(_DEPTH, "depth")
)
_SPLITS = {
    "test": "test",
    "testing": "test",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
}
_SEPARATORS = re.compile(r"[\s_-]+")

_Key = tuple[tuple[str, ...], tuple[str, ...]]  # Folders, and the words of the file's name.


@dataclass(frozen=True)
class Match:
    hazy: str
    clear: str
    split: str | None  # What a folder in the path says, if any does.


@dataclass(frozen=True)
class Pairing:
    matches: list[Match]
    orphans: list[str]  # Images that are in no pair.


@dataclass(frozen=True)
class _File:
    name: str
    role: str | None
    folders: tuple[str, ...]  # Without those that name a role.
    fixed_folders: int  # How many lie above the role's folder; those below may be just parts.
    words: tuple[str, ...]


def pair_files(names: Iterable[str], partner: str = "clear") -> Pairing:
    """Give each hazy file the clear (or depth) file whose name is the longest start of its own."""
    files = [_parse(name) for name in sorted(names)]
    clear_files: dict[_Key, list[str]] = defaultdict(list)
    for file in files:
        if file.role == partner:
            clear_files[file.folders, file.words].append(file.name)
    matches = []
    for file in files:
        if file.role != "hazy":
            continue
        candidates = next(filter(None, map(clear_files.get, _keys(file))), [])
        if len(candidates) > 1:
            raise UserError(
                f"{file.name} could pair with any of {abridge(candidates)}. "
                "Remove or rename all but one."
            )
        if candidates:
            split = next(filter(None, map(_SPLITS.get, reversed(file.folders))), None)
            matches.append(Match(file.name, candidates[0], split))
    paired = {name for match in matches for name in (match.hazy, match.clear)}
    return Pairing(
        matches, [file.name for file in files if file.name not in paired and file.role != "depth"]
    )


def _parse(name: str) -> _File:
    *path, file_name = unicodedata.normalize("NFC", name).casefold().split("/")
    role, fixed = None, None
    folders: list[str] = []
    for folder in path:
        spelling = _SEPARATORS.sub("", folder).removesuffix("images")
        if spelling in _ROLES:
            role, fixed = _ROLES[spelling], len(folders)
        else:
            folders.append(folder)
    words = _SEPARATORS.split(file_name.rpartition(".")[0])
    if len(words) > 1 and words[-1] in _ROLES:
        ending = _ROLES[words[-1]]
        # `hazy/zoom_in.png` and `gt/zoom_in.png` are a pair: weak words yield to the folder.
        if role is None or words[-1] in ("hazy", "gt", "clear", "depth"):
            role = ending
        words.pop()
    return _File(name, role, tuple(folders), len(folders) if fixed is None else fixed, tuple(words))


def _keys(hazy: _File) -> Iterator[_Key]:
    for folders in range(len(hazy.folders), hazy.fixed_folders - 1, -1):
        for words in range(len(hazy.words), 0, -1):
            yield hazy.folders[:folders], hazy.words[:words]
