"""Pairs files whose names share only a number, as `0001x1.png` and `0001.png` do."""

import re
from collections import defaultdict
from collections.abc import Mapping

from raydehaze.data.names import Parsed, parse, shared_start, split_of
from raydehaze.data.pairing import Match, Pairing

_Tokens = tuple[str, ...]
_MOST_TOKENS = 8  # Before or after the shared part.


def pair_by_number(pairing: Pairing, roles: Mapping[str, str]) -> list[Match]:
    """Only in parts of the tree where whole words paired nothing, so that no stray is paired."""
    files = [parse(name, roles.get(name)) for name in pairing.orphans]
    paired = {parse(match.hazy).part for match in pairing.matches} if files else set()
    clear, hazy = (defaultdict[_Tokens, list[Parsed]](list) for _ in range(2))
    for file in (each for each in files if each.role == "clear"):
        clear[file.folders].append(file)
    for file in (each for each in files if each.role == "hazy" and each.part not in paired):
        depths = range(len(file.folders), file.fixed_folders - 1, -1)  # As whole words do.
        if near := [file.folders[:depth] for depth in depths if file.folders[:depth] in clear]:
            hazy[near[0]].append(file)
    return [match for folders in hazy for match in _pair(hazy[folders], clear[folders])]


def _tokens(file: Parsed) -> _Tokens:
    found = re.findall(r"\d+|[^\W\d_]+", " ".join(file.words))
    return tuple(token.lstrip("0") or "0" for token in found)


def _pair(hazy: list[Parsed], clear: list[Parsed]) -> list[Match]:
    """A clear name's varying part must stand at one place in every hazy name, and at no other."""
    names = list(map(_tokens, clear))
    head, tail = (shared_start([name[::way] for name in names]) for way in (1, -1))
    keys = {
        name[head : len(name) - tail]: file.name for name, file in zip(names, clear, strict=True)
    }
    lengths = set(map(len, keys))
    if (
        len(keys) < len(clear)
        or len(lengths) > 1
        or not all(any(map(str.isdigit, k)) for k in keys)
    ):
        return []
    [length], tokens = lengths, list(map(_tokens, hazy))
    # `indoor` in the clear names, and in only some of the hazy ones, says that the rest are others.
    words = filter(str.isalpha, names[0][:head] + names[0][len(names[0]) - tail :])
    if any(len({word in each for each in tokens}) > 1 for word in words):
        return []
    tries = {
        tuple(keys.get(each[start:][:length]) for each in tokens)
        for start in range(-_MOST_TOKENS - length, _MOST_TOKENS)
    }
    best, second = [*sorted(tries, key=_scenes, reverse=True), ()][:2]
    if _scenes(best) <= max(1, _scenes(second)) or None in best:
        return []
    both = zip(hazy, best, strict=True)
    return [Match(file.name, name, split_of(file.folders)) for file, name in both]


def _scenes(partners: tuple[str | None, ...]) -> int:
    return len(set(partners) - {None})
