"""A CSV file of pairs, as spreadsheets save it."""

import contextlib
import csv
import functools
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from raydehaze.data.names import SPLIT_WORDS, fold, parse, role_of, split_of
from raydehaze.data.pairing import PARTNERS, Match
from raydehaze.errors import UserError, abridge, suggest
from raydehaze.imaging.files import is_image
from raydehaze.storage.location import FileEntry, Location, decode_text

SUFFIXES = (".csv", ".tsv", ".txt")
_MOST_BYTES, _MOST_ROWS, _LONGEST_LINE = 256 << 20, 2_000_000, 1 << 16
_DELIMITERS, _MOST_TITLE_ROWS, _MOST_FAULTS = ",;\t|", 50, 5
_COLUMNS = ("hazy", *PARTNERS, "split")
# Of Windows in China, Japan, Korea, Taiwan, and eastern and central Europe.
_CODE_PAGES = ("gb18030", "cp932", "cp949", "cp950", "cp1251", "cp1250")

_Pairs = tuple[list[Match], dict[str, FileEntry]]


def read_pairs_table(table: Location, notes: list[str]) -> _Pairs:
    """The matches and their files. A name is relative to the table's folder, or else whole."""
    if table.entry().size > _MOST_BYTES:
        raise UserError(f"{table} is larger than 256 MB, so it is not a list of pairs.")
    data, finder = table.read(), _Finder(table.parent)
    if max(data.count(b"\n"), data.count(b"\r")) > _MOST_ROWS:
        raise UserError(f"{table} has more than {_MOST_ROWS:,} rows. Split it.")
    try:
        return _read(table, text := decode_text(data), finder, notes)
    except UserError as error:
        if data.decode(errors="ignore").removeprefix("\ufeff") == text or b"\0" in data:
            raise
        # Such a file does not say which it is. The right one is that whose names are there.
        for page in _CODE_PAGES:
            with contextlib.suppress(UserError, UnicodeError):
                return _read(table, data.decode(page), finder, notes)
        raise UserError(
            f"{error}\nThe file is not in UTF-8, so names may be misread. Save it as CSV UTF-8."
        ) from None


def _read(table: Location, text: str, finder: "_Finder", notes: list[str]) -> _Pairs:
    sheet, matches, faults, repeats = _Sheet(table, text), dict[str, Match](), [], []
    is_paired = any(row.get("clear") for _, row in sheet.rows())
    for line, row in sheet.rows():
        try:
            match = _match(row, finder, is_paired)
            if (first := matches.setdefault(match.hazy, match)) != match:
                raise UserError(f"{match.hazy} is in an earlier row too, with other values")
            repeats += [line] * (first is not match)
        except UserError as error:
            faults.append(f"{table}, line {line}: {error}")
        if len(faults) > _MOST_FAULTS:
            raise UserError("\n".join([*faults[:-1], "and more"]))
    if faults or not matches:
        raise UserError("\n".join(faults) or f"{table} lists no images.")
    if repeats:
        lines = abridge(map(str, repeats), 3)
        notes.append(f"{table} repeats {len(repeats)} row(s), which count once: line {lines}")
    if sheet.unused:
        notes.append(f"{table} has columns that are not used: {abridge(sheet.unused)}")
    names = (name for match in matches.values() for name in match.names)
    return sorted(matches.values(), key=lambda m: m.hazy), {n: finder.found[n] for n in names}


class _Sheet:
    """The header, and with it the delimiter, is the early row that names the most columns."""

    def __init__(self, table: Location, text: str) -> None:
        self._table, self._text = table, text
        candidates = [
            (sum(map(bool, header)), len(cells), -line, delimiter, header, cells)
            for delimiter in _DELIMITERS
            for line, cells in itertools.islice(self._cells(delimiter), _MOST_TITLE_ROWS)
            if "hazy" in (header := [_column(cell) or "" for cell in cells])
        ]
        if not candidates:
            raise UserError(f"{table} needs a header row that names its columns, as in: hazy,clear")
        *_, start, self._delimiter, self._header, self._titles = max(
            candidates, key=lambda c: c[:3]
        )
        self._start, self.unused = -start, list[str]()
        if not all(self._header):
            self._read_unnamed_columns()
        if twice := [name for name in _COLUMNS if self._header.count(name) > 1]:
            raise UserError(f"{table} has two {twice[0]} columns. Rename one.")

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        for line, cells in self._body():
            if row := {k: v for k, v in zip(self._header, cells, strict=False) if k and v}:
                yield line, row

    def _read_unnamed_columns(self) -> None:
        header, kinds = self._header, defaultdict[int, set[str]](set)
        for _, cells in self._body():
            for place, (name, cell) in enumerate(zip(header, cells, strict=False)):
                if cell and not name and "other" not in kinds[place]:
                    is_split = fold(cell) in SPLIT_WORDS
                    kinds[place].add(
                        "split" if is_split else "image" if is_image(cell) else "other"
                    )
        for place, found in sorted(kinds.items()):
            if found == {"split"} and "split" not in header:
                header[place] = "split"
            elif found == {"image"} and "clear" not in header:
                raise UserError(
                    f"{self._table} has images under '{self._titles[place]}'. If they are the "
                    "clear ones, name it 'clear'."
                )
            else:
                self.unused.append(self._titles[place] or f"number {place + 1}")

    def _body(self) -> Iterator[tuple[int, list[str]]]:
        rows = self._cells(self._delimiter)
        return ((n, cells) for n, cells in rows if n > self._start and cells != self._titles)

    def _cells(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                yield reader.line_num, [cell.strip() for cell in cells]
        except csv.Error as error:
            raise UserError(f"{self._table}, line {reader.line_num}: {error}.") from None

    def _lines(self) -> Iterator[str]:
        """Without a copy of the whole text."""
        for line in re.finditer(r"([^\r\n]*)(\r\n?|\n|$)", self._text):
            if len(line[1]) > _LONGEST_LINE:
                raise UserError(f"{self._table} has a line of more than 65,536 characters.")
            yield f"{line[1]}\n"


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
