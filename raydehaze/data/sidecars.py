"""Finds the file that another tool made for each hazy image: a result, or a list of boxes."""

from collections import defaultdict
from collections.abc import Sequence

from raydehaze.data.names import Parsed, parse
from raydehaze.errors import UserError, abridge


def match_sidecars(names: Sequence[str], files: Sequence[str], where: str) -> dict[str, str]:
    """A file has the image's name, perhaps with words after it, as in `01_hazy_FFA.png`."""
    images, by_words = list(map(parse, names)), defaultdict[tuple[str, ...], list[Parsed]](list)
    wanted = {image.words for image in images}
    for file in map(parse, files):
        words = file.words
        # A number would name another image.
        while words not in wanted and len(words) > 1 and words[-1][:1].isalpha():
            words = words[:-1]
        by_words[words].append(file)
    found: dict[str, str] = {}
    for image in images:
        shared = {f.name: len(set(image.folders) & set(f.folders)) for f in by_words[image.words]}
        if len(best := [name for name in shared if shared[name] == max(shared.values())]) > 1:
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
