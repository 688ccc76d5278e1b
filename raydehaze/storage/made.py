"""Which files `dehaze` made, so that none is taken for data and no retouched one is replaced.

Each version of a result has an empty file, `.dehazed/made/NAME/CHECKSUM`.
"""

import contextlib
import hashlib
import re
from collections.abc import Iterable
from typing import Any

from raydehaze.errors import UserError
from raydehaze.storage.location import FileEntry, Location

RECORDS, WRITTEN = ".dehazed", "written.json"
_MARK = re.compile(rf"(.*/|){re.escape(RECORDS)}/made/(.+)/[0-9a-f]{{12}}", re.DOTALL)


def mark(folder: Location, name: str, content: Any) -> Location:
    """Of an open file. Write it before the result, so that a crash between them does no harm."""
    with content:
        checksum = hashlib.file_digest(content, "sha256").hexdigest()[:12]
    return folder / RECORDS / "made" / name / checksum


def is_retouched(file: Location) -> bool | None:
    """None if `dehaze` never made it. Any folder above it may have been an `--out`."""
    made, folder = set[str](), file
    while folder.path.strip("/").count("/") >= (not file.is_local) and folder.parent != folder:
        folder = folder.parent
        marks = folder / RECORDS / "made" / file.uri.removeprefix((folder / "").uri)
        with contextlib.suppress(UserError):  # Such as a folder that is not ours to read.
            made |= {entry.name for entry in marks.children()}
    return mark(folder, "", file.open()).name not in made if made else None


def results_among(root: Location, files: Iterable[FileEntry]) -> set[str]:
    """Of all the files beneath `root`, hidden ones included."""
    results = set()
    for name in (file.name for file in files if RECORDS in file.name):
        if found := _MARK.fullmatch(name):
            results.add(found[1] + found[2])
        elif name.endswith(record := f"{RECORDS}/{WRITTEN}"):
            results |= {name.removesuffix(record) + each for each in (root / name).read_json()}
    return results
