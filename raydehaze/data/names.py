"""What the name of a file or folder says: its role, its split and its key."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_WORDS_BY_ROLE = {
    "hazy": ("hazy", "haze", "fog", "foggy", "foggydbf", "input", "in", "lq", "synthetic"),
    "clear": (
        *("clear", "clean", "gt", "groundtruth", "target", "hq", "original", "reference"),
        *("hazefree", "fogfree"),
    ),
    "depth": ("depth", "depthmap"),
    "mask": ("mask",),
    "unused": ("trans", "transmission"),
}
_ROLES = {word: role for role, words in _WORDS_BY_ROLE.items() for word in words}
_OUTRANK_A_FOLDER = ("hazy", "gt", "clear", "depth", "mask")
_FILLERS = re.compile(r"((image|img|file|path|name)s?)+$")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_BENCHMARKS = {"sots", "hsts", "rtts", "testa", "testb"}
_COLLECTIONS = re.compile(r"[\s_-]?(set|data|images|imgs|pairs|\.csv|\.tsv|\.txt)$")
_SEPARATORS = re.compile(r"[\s_-]+")
_ACCENTS = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True, slots=True)
class Parsed:
    name: str
    role: str | None
    folders: tuple[str, ...]  # Without the words that name a role.
    fixed_folders: int  # How many lie above the role's folder; those below may be just parts.
    words: tuple[str, ...]
    is_variant: bool = False  # Its role is only a part of a folder's name, as in `left_foggy`.

    @property
    def part(self) -> tuple[str, ...]:
        """The part of the tree that its partners must share."""
        return self.folders[: self.fixed_folders]


def fold(text: str) -> str:
    """Without letter case or accents."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()


def shared_start(names: Iterable[Sequence[str]]) -> int:
    """How many first words, or folders, they all have in common."""
    columns = zip(*names, strict=False)
    return len(list(itertools.takewhile(lambda words: len(set(words)) == 1, columns)))


def role_of(label: str) -> str | None:
    """Of a folder or a column that is named for nothing else, such as `Hazy Images`."""
    spelling = _FILLERS.sub("", _SEPARATORS.sub("", fold(label)))
    return _ROLES.get(spelling) or _ROLES.get(spelling.removesuffix("s"))


def parse(name: str, given_role: str | None = None) -> Parsed:
    path, _, file_name = name.rpartition("/")
    words = _SEPARATORS.split(fold(file_name).rpartition(".")[0])
    first, last = (words[end] if len(words) > 1 else "" for end in (0, -1))
    role, folders, fixed = _parse_folders(path, last in _OUTRANK_A_FOLDER)
    if last in _ROLES:
        # `hazy/zoom_in.png` and `gt/zoom_in.png` are a pair: weak words yield to the folder.
        if role is None or last in _OUTRANK_A_FOLDER:
            role = _ROLES[last]
        words.pop()
    if first in _OUTRANK_A_FOLDER and len(words) > 1:
        role = role or _ROLES[first]
        del words[0]
    is_variant = role is not None and _is_variant(path)
    return Parsed(name, given_role or role, folders, fixed, tuple(words), is_variant)


@functools.lru_cache(1024)
def _is_variant(path: str) -> bool:
    return _parse_folders(path, False)[0] != _parse_folders(path, True)[0]


@functools.lru_cache(1024)
def _parse_folders(path: str, named_by_file: bool) -> tuple[str | None, tuple[str, ...], int]:
    role, fixed, folders = None, 0, list[str]()
    for folder in filter(None, path.split("/")):
        if found := role_of(folder):
            role, fixed = found, len(folders)
        else:
            folders.append(" ".join(_SEPARATORS.split(fold(folder))))
    if role or named_by_file:
        return role, tuple(folders), fixed if role else len(folders)
    for place in reversed(range(len(folders))):  # Perhaps in part, as in `train_hazy`.
        words = folders[place].split()
        for cut in range(1, len(words)):
            for named, rest in ((words[cut:], words[:cut]), (words[:cut], words[cut:])):
                if found := role_of("".join(named)):
                    folders[place] = " ".join(rest)
                    return found, tuple(folders), place + 1
    return None, tuple(folders), len(folders)


@functools.lru_cache(1024)
def split_of(folders: tuple[str, ...]) -> str | None:
    """By the nearest folder that tells. `benchmark` is a name that only suggests a test set."""
    for folder in reversed(folders):
        words = _SEPARATORS.split(_COLLECTIONS.sub("", fold(folder)))
        if split := SPLIT_WORDS.get(words[-1]) or SPLIT_WORDS.get(words[0]):
            return "benchmark" if split == "test" and len(words) > 1 else split
        if _BENCHMARKS.intersection(words):
            return "benchmark"
    return None
