"""Pairs hazy and clear files by the keys in their names, never by sort order."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from raydehaze.data.names import Parsed, parse, split_of
from raydehaze.errors import UserError, abridge
from raydehaze.imaging.files import is_image

PARTNERS = ("clear", "depth", "mask")
_Key = tuple[str | None, tuple[str, ...], tuple[str, ...]]  # Role, folders, the name's words.


@dataclass(frozen=True, slots=True)
class Match:
    hazy: str
    clear: str | None  # None in a hazy-only set.
    split: str | None = None  # What the source says, if it does.
    depth: str | None = None
    mask: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.hazy, self.clear, self.depth, self.mask) if name]


@dataclass(frozen=True)
class Pairing:
    matches: list[Match]
    orphans: list[str]  # Images that are in no pair.


def pair_files(
    names: Iterable[str], roles: Mapping[str, str] | None = None, hazy_only: bool = False
) -> Pairing:
    """Give each hazy file the clear file, depth map and mask whose names best start its own.

    `roles` overrides what a name says. With `hazy_only`, any plain image counts as hazy.
    """
    files = [parse(name, (roles or {}).get(name)) for name in sorted(names)]
    files = [file for file in files if file.role in ("depth", "mask") or is_image(file.name)]
    files = _with_originals(files)
    partners: dict[_Key, list[str]] = defaultdict(list)
    for file in files:
        if file.role in PARTNERS:
            partners[file.role, file.folders, file.words].append(file.name)
    present = {role for role, _, _ in partners}
    matches = []
    for file in files:
        if file.role == "hazy" or (hazy_only and file.role is None):
            clear, depth, mask = (
                _partner(file, role, partners) if role in present else None for role in PARTNERS
            )
            if clear or hazy_only:
                matches.append(Match(file.name, clear, split_of(file.folders), depth, mask))
    paired = {name for match in matches for name in match.names}
    images = (file.name for file in files if file.role != "unused" and is_image(file.name))
    return Pairing(matches, [name for name in images if name not in paired])


def _with_originals(files: list[Parsed]) -> list[Parsed]:
    """`left/` holds the clear images of `left_foggy/`, as in Foggy Cityscapes."""
    variants = {(f.role, f.part) for f in files if f.is_variant}
    hazy, clear = ({folders for role, folders in variants if role == r} for r in ("hazy", "clear"))
    if not (originals := hazy - clear):
        return files

    def is_original(file: Parsed) -> bool:
        return file.role is None and any(file.folders[: len(each)] == each for each in originals)

    return [replace(file, role="clear") if is_original(file) else file for file in files]


def settle_splits(matches: list[Match]) -> list[Match]:
    """What only looks like a test set is one, unless there is nothing else to train on."""
    has_others = any(match.split in (None, "train") and match.clear for match in matches)
    settled = {"train": None, "benchmark": "test" if has_others else None}
    return [replace(m, split=settled[m.split]) if m.split in settled else m for m in matches]


def _partner(hazy: Parsed, role: str, partners: Mapping[_Key, list[str]]) -> str | None:
    candidates = next(filter(None, map(partners.get, _keys(hazy, role))), [])
    if len(candidates) > 1:  # Files may differ by no more than an accent or a capital.
        spelled = [name for name in candidates if _spelling(hazy.name).startswith(_spelling(name))]
        if len(spelled) != 1:
            raise UserError(
                f"{hazy.name} could pair with any of {abridge(candidates)}. "
                "Remove or rename all but one."
            )
        return spelled[0]
    return candidates[0] if candidates else None


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFC", name.rpartition("/")[2].rpartition(".")[0])


def _keys(hazy: Parsed, role: str) -> Iterator[_Key]:
    for folders in range(len(hazy.folders), hazy.fixed_folders - 1, -1):
        for words in range(len(hazy.words), 0, -1):
            yield role, hazy.folders[:folders], hazy.words[:words]
