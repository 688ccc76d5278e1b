"""A CSV file of pairs, as spreadsheets save it."""

import csv
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator

from raydehaze.data.names import SPLIT_WORDS, fold, parse, role_of, split_of
from raydehaze.data.pairing import PARTNERS, Match
from raydehaze.errors import UserError, abridge, suggest
from raydehaze.imaging.files import is_image
from raydehaze.storage.location import FileEntry, Location

SUFFIXES = (".csv", ".tsv", ".txt")
_MOST_BYTES = 256 << 20
_DELIMITERS, _MOST_TITLE_ROWS = ",;\t|", 50
_COLUMNS = ("hazy", *PARTNERS, "split")


def read_pairs_table(table: Location) -> tuple[list[Match], dict[str, FileEntry]]:
    """The matches and their files. A name is relative to the table's folder, or else whole."""
    if table.entry().size > _MOST_BYTES:
        raise UserError(f"{table} is larger than 256 MB, so it is not a list of pairs.")
    finder, matches, faults = _Finder(table.parent), dict[str, Match](), []
    rows = _rows(table)
    is_paired = any(row.get("clear") for _, row in rows)
    for line, row in rows:
        try:
            match = _match(row, finder, is_paired)
            if matches.setdefault(match.hazy, match) != match:
                raise UserError(f"{match.hazy} is in an earlier row too, with other values")
        except UserError as error:
            faults.append(f"{table}, line {line}: {error}")
    if faults or not matches:
        raise UserError(abridge(faults, separator="\n") or f"{table} lists no images.")
    return sorted(matches.values(), key=lambda match: match.hazy), finder.found


def _rows(table: Location) -> list[tuple[int, dict[str, str]]]:
    """The header, and with it the delimiter, is the early row that names the most columns."""
    text = table.read_text()
    candidates = [
        (sum(map(bool, header)), -line, delimiter, header, cells)
        for delimiter in _DELIMITERS
        for line, cells in itertools.islice(_cells(table, text, delimiter), _MOST_TITLE_ROWS)
        if "hazy" in (header := [_column(cell) or "" for cell in cells])
    ]
    if not candidates:
        raise UserError(f"{table} needs a header row that names its columns, as in: hazy,clear")
    _, start, delimiter, header, titles = max(
        candidates, key=lambda each: (each[0], len(each[4]), each[1])
    )
    rows = [
        (n, cells) for n, cells in _cells(table, text, delimiter) if n > -start and cells != titles
    ]
    for place, title in enumerate(titles):
        values = {fold(cells[place]) for _, cells in rows if len(cells) > place} - {""}
        if header[place] or not values:
            continue
        if "split" not in header and values <= SPLIT_WORDS.keys():
            header[place] = "split"
        elif "clear" not in header and all(map(is_image, values)):
            raise UserError(
                f"{table} has images under '{title}'. If they are the clear ones, name it 'clear'."
            )
    if twice := [name for name in _COLUMNS if header.count(name) > 1]:
        raise UserError(f"{table} has two {twice[0]} columns. Rename one.")
    named = (
        (n, {k: v for k, v in zip(header, cells, strict=False) if k and v}) for n, cells in rows
    )
    return [(line, row) for line, row in named if row]


def _cells(table: Location, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UserError(f"{table}, line {reader.line_num}: {error}.") from None


def _column(title: str) -> str | None:
    return "split" if fold(title).strip() in ("split", "set", "subset") else role_of(title)


def _match(row: dict[str, str], finder: "_Finder", is_paired: bool) -> Match:
    for needed in ("hazy", "clear")[: 1 + is_paired]:
        if not row.get(needed):
            raise UserError(f"it names no {needed} image")
    if (split := fold(row.get("split", ""))) and split not in SPLIT_WORDS:
        raise UserError(f"there is no split '{split}'. {suggest(split, set(SPLIT_WORDS.values()))}")
    clear, depth, mask = (finder.find(row[role]) if row.get(role) else None for role in PARTNERS)
    hazy = finder.find(row["hazy"])
    by_folder = None if hazy.startswith(("/", "s3://")) else split_of(parse(hazy).folders)
    return Match(hazy, clear, SPLIT_WORDS.get(split, by_folder), depth, mask)


def locate_listed(folder: Location, name: str) -> Location:
    return Location.of(name if name.startswith(("/", "s3://")) else (folder / name).uri)


class _Finder:
    """Finds paths as Windows and macOS would, whatever their slashes, letter case or accents."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._children = functools.cache(self._list)
        self.found: dict[str, FileEntry] = {}

    def find(self, typed: str) -> str:
        path = unicodedata.normalize("NFC", typed).replace("\\", "/")
        if re.match(r"[A-Za-z]:/", path):
            raise UserError(f"{typed} is on a Windows drive. Write it relative to the table")
        start = re.match(r"s3://[^/]+/|/|(\.\./)*", path := path.removeprefix("./"))
        name = start[0] if start else ""
        entry = None
        for part in filter(None, path[len(name) :].split("/")):
            alike = self._children(name).get(fold(part), [])
            exact = [each for each in alike if unicodedata.normalize("NFC", each.name) == part]
            if len(choices := exact or alike) != 1:
                names = abridge(each.name for each in choices)
                raise UserError(f"{typed} could be {names}" if choices else f"{typed} is not there")
            entry = choices[0]
            name += f"{entry.name}/"
        if entry is None or entry.size < 0:
            raise UserError(f"{typed} is a folder, not an image")
        self.found[name[:-1]] = entry
        return name[:-1]

    def _list(self, folder: str) -> dict[str, list[FileEntry]]:
        children: dict[str, list[FileEntry]] = {}
        for entry in locate_listed(self._folder, folder).children():
            children.setdefault(fold(entry.name), []).append(entry)
        return children
