"""Which files `dehaze` made, so that none is taken for data and no retouched one is replaced.

Each version of a result has an empty file, named after it and its content, under `.dehazed/made/`.
"""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from raydehaze.storage.location import FileEntry, Location

RECORDS, WRITTEN = ".dehazed", "written.json"
_MARK = re.compile(rf"(.*/|){re.escape(RECORDS)}/made/(.+)\.([0-9a-f]{{12}})", re.DOTALL)


def mark(folder: Location, name: str, content: Any) -> Location:
    """Of an open file. Write it before the result, so that a crash between them does no harm."""
    with content:
        checksum = hashlib.file_digest(content, "sha256").hexdigest()[:12]
    return folder / RECORDS / "made" / f"{name}.{checksum}"


def is_as_made(folder: Location, name: str) -> bool:
    return mark(folder, name, (folder / name).open()).is_file()


def was_made(folder: Location, name: str) -> bool:
    return any(entry.name[:-13] == name for entry in (folder / RECORDS / "made").children())


def results_among(root: Location, files: Iterable[FileEntry]) -> set[str]:
    """Of all the files beneath `root`, hidden ones included."""
    results = set()
    for name in (file.name for file in files if RECORDS in file.name):
        if found := _MARK.fullmatch(name):
            results.add(found[1] + found[2])
        elif name.endswith(record := f"{RECORDS}/{WRITTEN}"):
            results |= {name.removesuffix(record) + each for each in (root / name).read_json()}
    return results
