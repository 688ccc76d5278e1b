"""Finds the file that another tool made for each hazy image: a result, or a list of boxes."""

from collections import defaultdict
from collections.abc import Sequence

from raydehaze.data.names import Parsed, parse
from raydehaze.errors import UserError, abridge


def match_companions(names: Sequence[str], files: Sequence[str], where: str) -> dict[str, str]:
    """A file has the image's name, perhaps with words after it, as in `01_hazy_FFA.png`."""
    by_words: dict[tuple[str, ...], list[Parsed]] = defaultdict(list)
    for file in map(parse, files):
        words = file.words
        by_words[words].append(file)
        while len(words) > 1 and words[-1][:1].isalpha():  # A number would name another image.
            by_words[words := words[:-1]].append(file)
    found: dict[str, str] = {}
    for image in map(parse, names):
        candidates = sorted((_misfit(image, file), file.name) for file in by_words[image.words])
        if len(best := [name for misfit, name in candidates if misfit == candidates[0][0]]) > 1:
            raise UserError(f"In {where}, any of {abridge(best)} could be for {image.name}.")
        if best:
            found[image.name] = best[0]
    if lacking := [name for name in names if name not in found]:
        raise UserError(f"{where} has no file for {abridge(lacking, 3)}.")
    owners: dict[str, str] = {}
    for name, file_name in found.items():
        if (other := owners.setdefault(file_name, name)) != name:
            raise UserError(
                f"In {where}, {file_name} could be for {other} or {name}. Keep the data's folders."
            )
    return found


def _misfit(image: Parsed, file: Parsed) -> tuple[int, int, bool]:
    shared_folders = len(set(image.folders) & set(file.folders))
    return -shared_folders, len(file.words), file.role not in (None, "hazy")
