"""Data as users have it: folders, prefixes and CSV files, one or several."""

import fnmatch
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from raydehaze.data import table
from raydehaze.data.listing import find_files
from raydehaze.data.names import fold, parse, shared_start, split_of
from raydehaze.data.numbering import pair_by_number
from raydehaze.data.pairing import Match, Pairing, pair_files, settle_splits
from raydehaze.errors import UserError, abridge, legible
from raydehaze.imaging.files import is_map
from raydehaze.storage.location import FileEntry, Location, digest, is_hidden
from raydehaze.storage.manifest import stored_kind


@dataclass(frozen=True, slots=True)
class SourceFile:
    location: Location
    size: int
    modified_ns: int
    version: str

    @classmethod
    def at(cls, location: Location, entry: FileEntry) -> Self:
        return cls(location, entry.size, entry.modified_ns, entry.version)


@dataclass(frozen=True)
class Source:
    roots: list[Location]
    files: dict[str, SourceFile]  # By path, which starts with its root's if there are several.
    pairing: Pairing
    stamp: str  # Changes when any file is added, removed or rewritten, or a pair is changed.
    notes: Sequence[str] = ()  # What was left out or guessed.
    is_photos: bool = False

    @property
    def label(self) -> str:
        return legible(", ".join(root.uri for root in self.roots))

    def files_of(self, matches: Sequence[Match]) -> dict[str, SourceFile]:
        return {name: self.files[name] for match in matches for name in match.names}


def is_table(root: Location) -> bool:
    return root.name.lower().endswith(table.SUFFIXES) and root.is_file()


def scan(
    *roots: Location,
    folders: Mapping[str, Location] | None = None,
    splits: Mapping[str, Sequence[str]] | None = None,
) -> Source:
    """`folders` gives a role's own folder. `splits` gives a split's patterns of hazy names."""
    folders, files, roles = folders or {}, dict[str, SourceFile](), dict[str, str]()
    groups: list[tuple[Location, list[str]]] = []
    listed, notes = list[Match](), list[str]()
    labels = _labels(roots) if len(roots) + bool(folders) > 1 else [""] * len(roots)
    for label, root in zip(labels, roots, strict=True):
        if is_table(root):
            listed += _add_table(root, label, files, notes)
        else:
            groups.append((root, _add_folder(root, label, files, notes)))
    given: list[str] = []
    for role, folder in folders.items():
        given += (names := _add_folder(folder, f"{role}/", files, notes))
        roles |= dict.fromkeys(names, role)
    if folders:
        groups.append((next(iter(folders.values())), given))
    pairing = _pair(groups, roles, notes)
    matches = _split_by_root(
        listed + pairing.matches,
        [*roots, *folders.values()],
        labels + [f"{role}/" for role in folders],
    )
    matches = _apply_splits(settle_splits(matches), splits or {})
    stamp = digest([files, [(m.split, *m.names) for m in matches]])
    return Source(
        [*roots, *folders.values()], files, Pairing(matches, pairing.orphans), stamp, notes
    )


def scan_photos(root: Location, files: Sequence[FileEntry]) -> Source:
    """Clear photos, each paired with itself, so that they are stored and split as pairs are."""
    found = {legible(file.name): SourceFile.at(root / file.name, file) for file in files}
    matches = [Match(name, name, split_of(tuple(name.split("/")[:-1]))) for name in found]
    stamp = digest(["photos", found])
    return Source([root], found, Pairing(settle_splits(matches), []), stamp, is_photos=True)


def _labels(roots: Sequence[Location]) -> list[str]:
    """As few of the last folders of each as tell them apart."""
    for one, other in ((a, b) for i, a in enumerate(roots) for b in roots[:i]):
        if one.holds(other) or other.holds(one):
            raise UserError(f"{one} and {other} overlap. Give each image once.")
    paths = [legible(root.uri).replace("://", "/").strip("/").split("/") for root in roots]
    for depth in range(1, max(map(len, paths)) + 1):
        labels = ["/".join(path[-depth:]) + "/" for path in paths]
        if len({fold(label) for label in labels}) == len(labels):
            break
    return labels


def _split_by_root(matches: list[Match], roots: list[Location], labels: list[str]) -> list[Match]:
    """With several sources, what tells them apart may name a split, as in SOTS/indoor."""
    paths = [root.uri.split("/") for root in roots]
    common = shared_start(paths)
    splits = {
        label: split_of(tuple(path[common:])) for label, path in zip(labels, paths, strict=True)
    }
    for label, split in splits.items():
        if split:
            matches = [
                replace(m, split=split) if m.split is None and m.hazy.startswith(label) else m
                for m in matches
            ]
    return matches


def _add_folder(
    root: Location, label: str, files: dict[str, SourceFile], notes: list[str]
) -> list[str]:
    if label and stored_kind(root) == "dataset":
        raise UserError(f"{root} is prepared already. To combine it, give its source instead.")
    listing = find_files(root, is_map)
    found = {label + legible(f.name): SourceFile.at(root / f.name, f) for f in listing.files}
    notes += listing.notes()
    if files.keys() & found.keys():
        raise UserError(f"Two sources are named '{label[:-1]}'. Rename one folder.")
    files |= found
    return list(found)


def _add_table(
    root: Location, label: str, files: dict[str, SourceFile], notes: list[str]
) -> list[Match]:
    matches, found = table.read_pairs_table(root, notes)
    for name, file in found.items():
        location = table.locate_listed(root.parent, name)
        files[label + name] = SourceFile.at(location, file)

    def labelled(name: str | None) -> str | None:
        return name and label + name

    return [
        Match(label + m.hazy, labelled(m.clear), m.split, labelled(m.depth), labelled(m.mask))
        for m in matches
    ]


def _pair(
    groups: list[tuple[Location, list[str]]], roles: Mapping[str, str], notes: list[str]
) -> Pairing:
    """All together, so that one source may be `hazy/` and another `clear/`."""
    pairing = pair_files((name for _, names in groups for name in names), roles)
    matches, orphans = list(pairing.matches), set(pairing.orphans)
    if numbered := pair_by_number(pairing, roles):
        notes.append(
            f"{len(numbered)} pair(s) were found by the numbers in their names, such as "
            f"{numbered[0].hazy} and {numbered[0].clear}"
        )
        matches += numbered
        orphans -= {name for match in numbered for name in match.names}
    paired = {name for match in matches for name in match.names}
    for root, names in groups:
        if paired.isdisjoint(names):
            matches += (alone := _hazy_only(root, names, roles))
            orphans -= {match.hazy for match in alone}
    return Pairing(matches, sorted(orphans))


def _hazy_only(root: Location, names: list[str], roles: Mapping[str, str]) -> list[Match]:
    """Refuses images that look like pairs, which would otherwise all be taken for hazy."""
    pairing = pair_files(names, roles, hazy_only=True)
    twins = [] if names[0] in roles else _twin_folders(pairing.matches)
    unpaired = [name for name in pairing.orphans if parse(name, roles.get(name)).role == "clear"]
    if not (twins or unpaired) and names[0] not in roles:
        plain = dict.fromkeys((name for name in names if parse(name).role is None), "clear")
        unpaired = [n for m in pair_files(names, plain).matches[:1] for n in (m.hazy, str(m.clear))]
    if twins or unpaired or not pairing.matches:
        raise UserError(
            f"No hazy/clear pairs in {root}, though {abridge(twins or unpaired or names, 3)} could "
            "be parts of some. Name them like hazy/1.png and clear/1.png, or 1_hazy.png and "
            "1_gt.png; or give `prepare` a CSV of pairs, or --hazy and --clear (--hazy alone if "
            "all are hazy). `synthesize` makes pairs from clear photos."
        )
    return pairing.matches


def _twin_folders(matches: list[Match]) -> list[str]:
    """Two folders, side by side, in which most files have the same names."""
    keys: dict[str, set[tuple[str, ...]]] = {}
    for match in matches:
        keys.setdefault(match.hazy.rpartition("/")[0], set()).add(parse(match.hazy).words)
    for one, other in itertools.pairwise(sorted(keys, key=lambda folder: folder.rpartition("/"))):
        are_siblings = one.rpartition("/")[0] == other.rpartition("/")[0]
        if are_siblings and 2 * len(keys[one] & keys[other]) > len(keys[one] | keys[other]):
            return [f"{one}/", f"{other}/"]
    return []


def _apply_splits(matches: list[Match], splits: Mapping[str, Sequence[str]]) -> list[Match]:
    for split, patterns in splits.items():
        names = [fold(match.hazy) for match in matches] if patterns else []
        for pattern in patterns:
            if not (chosen := set(fnmatch.filter(names, fold(pattern)))):
                raise UserError(f"--{split} '{pattern}' fits no hazy image, such as {names[0]}.")
            matches = [
                replace(match, split=split) if name in chosen else match
                for match, name in zip(matches, names, strict=True)
            ]
    return matches


def stamp_of(location: Location) -> str:
    """Changes when any of its files does. A table's images lie elsewhere."""
    if is_table(location):
        return scan(location).stamp
    files = [location.entry()] if location.is_file() else location.files()
    return digest([(file, file.version) for file in files if not is_hidden(file.name)])
