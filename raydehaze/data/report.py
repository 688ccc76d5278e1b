"""The data report: what a dataset holds, and what looks wrong in it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from raydehaze.data.dataset import Pair
from raydehaze.data.store import ImageStore
from raydehaze.errors import abridge
from raydehaze.imaging.appearance import GRADES, find_likeness, grade
from raydehaze.imaging.resize import shrink
from raydehaze.pages import picture_uri, render_page
from raydehaze.storage.location import Location

PAGE, FINDINGS = "report.html", "report.json"
_CONCERNS = {
    "swapped": "pair(s) look swapped: the hazy image is the clearer one",
    "misaligned": "pair(s) are misaligned",
    "unrelated": "pair(s) have no structure in common: a wrong partner, or very dense haze",
    "duplicates": "held-out scene(s) are in another split too, or closely resemble one there",
}
_MISALIGNED_PIXELS, _MISALIGNED_SHARE = 1.5, 0.002
_MOST_FLAGGED_PICTURES, _SPREAD_PICTURES, _PICTURE_SIDE = 16, 24, 280
_BINS, _FAR_READS = 10, 8

_Measures = Mapping[str, Mapping[str, Any]]


def write_report(
    folder: Location, summary: Mapping[str, Any], pairs: Sequence[Pair], measures: _Measures
) -> None:
    sizes = Counter("{width}x{height}".format_map(measures[pair.hazy]) for pair in pairs)
    densities = np.clip([pair.density or 0 for pair in pairs], 0, 1)
    grades = Counter(map(grade, densities))
    concerns: dict[str, list[dict[str, str]]] = {kind: [] for kind in _CONCERNS}
    for kind, pair, note in (*_faulty_pairs(pairs, measures), *_duplicates(pairs)):
        concerns[kind].append({"hazy": pair.hazy, "note": note})
    findings = {
        "sizes": dict(sizes.most_common()),
        "density": {
            "median": float(np.median(densities)),
            "histogram": np.histogram(densities, _BINS, (0, 1))[0].tolist(),
            **{name: grades[name] for name in GRADES},
        },
        **concerns,
    }
    (folder / FINDINGS).write_json(findings)
    sheet = _contact_sheet(ImageStore(folder), pairs, concerns)
    page = render_page(
        "data", **summary, **findings, concerns=concerns, titles=_CONCERNS, sheet=sheet
    )
    (folder / PAGE).write(page.encode())


def read_findings(folder: Location) -> dict[str, Any]:
    """Empty for a dataset of format 1, which has no report."""
    if not (folder / FINDINGS).is_file():
        return {}
    return {"report": (folder / PAGE).uri, **(folder / FINDINGS).read_json()}


def warnings_in(described: Mapping[str, Any]) -> list[str]:
    """Of a manifest together with its findings."""
    found = {kind: [each["hazy"] for each in described.get(kind) or []] for kind in _CONCERNS}
    lines = [line for kind, names in found.items() for line in _warning(_CONCERNS[kind], names)]
    return lines + orphan_warnings(described["orphans"])


def swap_warnings(names: Sequence[str]) -> list[str]:
    return _warning(_CONCERNS["swapped"], names)


def orphan_warnings(orphans: Sequence[str]) -> list[str]:
    return _warning("image(s) are in no pair", orphans)


def _warning(title: str, names: Sequence[str]) -> list[str]:
    return [f"{len(names)} {title}: {abridge(names, 3)}"] if names else []


def _faulty_pairs(pairs: Sequence[Pair], measures: _Measures) -> Iterator[tuple[str, Pair, str]]:
    for pair in pairs:
        measured = measures[pair.hazy]
        if measured["swapped"]:
            yield "swapped", pair, f"clearer than {pair.clear}"
        if math.isnan(shift := measured["shift"] or 0):
            yield "unrelated", pair, f"unlike {pair.clear}"
        elif shift > max(_MISALIGNED_PIXELS, _MISALIGNED_SHARE * measured["width"]):
            yield "misaligned", pair, f"{shift:.0f} pixels from {pair.clear}"


def _duplicates(pairs: Sequence[Pair]) -> Iterator[tuple[str, Pair, str]]:
    scenes = {(pair.split, pair.scene): pair for pair in reversed(pairs)}
    for held_out, used in (("validation", ("train",)), ("test", ("train", "validation"))):
        others = [pair for (split, _), pair in scenes.items() if split in used]
        signatures = np.array([pair.signature for pair in others], np.int64)
        for (split, _), pair in sorted(scenes.items(), key=lambda item: item[1].hazy):
            if (
                split == held_out
                and (i := find_likeness(pair.signature or 0, signatures)) is not None
            ):
                yield "duplicates", pair, f"{split}, like {others[i].hazy} in {others[i].split}"


def _contact_sheet(
    store: ImageStore, pairs: Sequence[Pair], concerns: Mapping[str, list[dict[str, str]]]
) -> list[dict[str, Any]]:
    """A few of each concern, and then an even spread from the lightest haze to the heaviest."""
    share = _MOST_FLAGGED_PICTURES // max(1, sum(map(bool, concerns.values())))
    notes = {each["hazy"]: each["note"] for found in concerns.values() for each in found[:share]}
    others = sorted((p for p in pairs if p.hazy not in notes), key=lambda p: p.density or 0)
    places = np.linspace(0, len(others) - 1, min(len(others), _SPREAD_PICTURES)).round()
    shown = [pair for pair in pairs if pair.hazy in notes] + [others[int(i)] for i in places]

    def card(pair: Pair) -> dict[str, Any]:
        names = filter(None, (pair.hazy, pair.clear))
        pictures = [picture_uri(shrink(store.read(name), _PICTURE_SIDE)) for name in names]
        return {"pair": pair, "pictures": pictures, "note": notes.get(pair.hazy)}

    with ThreadPoolExecutor(2 if store.is_near(pairs[0].hazy) else _FAR_READS) as pool:
        return list(pool.map(card, shown))
