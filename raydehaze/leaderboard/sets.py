"""The sets of images that an evaluation scores."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from raydehaze.data.dataset import SPLITS, DatasetRef, Pair, open_dataset, read_dataset_manifest
from raydehaze.data.loading import read_match
from raydehaze.data.report import orphan_warnings
from raydehaze.data.sources import Source
from raydehaze.errors import UserError, abridge, legible, suggest
from raydehaze.evaluation.crops import Crop, parse_choice
from raydehaze.evaluation.report import spread_over
from raydehaze.evaluation.scoring import Item
from raydehaze.imaging.files import Pixels
from raydehaze.runs.datasets import find_data
from raydehaze.storage.location import Location

_VAGUE_NAMES = (*SPLITS, "val", "testing", "shards", "pairs", "hazy", "images")
_IMAGES_IN_A_FIGURE, _MOST_IN_A_FIGURE = 3, 24


@dataclass(frozen=True)
class ImageSet:
    name: str
    location: Location
    found: DatasetRef | Source
    split: str
    items: list[Item]

    @property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    def left_out(self) -> list[str]:
        """A partial download would otherwise give a wrong benchmark mean without a word."""
        if isinstance(self.found, Source):
            return [*orphan_warnings(self.found.pairing.orphans), *self.found.notes]
        manifest = read_dataset_manifest(self.found.folder)
        skipped = [f"Skipped: {abridge(manifest['skipped'], 3)}"] if manifest["skipped"] else []
        return orphan_warnings(manifest["orphans"]) + skipped


def open_sets(data: Sequence[str], names: Sequence[str], split: str | None) -> list[ImageSet]:
    locations = [Location.of(each) for each in data]
    if not locations or len(set(locations)) < len(locations):
        raise UserError("Give --data once for each set of images.")
    if names and not len(names) == len(set(names)) == len(locations):
        raise UserError("Give each --data its own --data-name, or give none.")
    if split not in (None, "all", *SPLITS):
        raise UserError(f"There is no split '{split}'. {suggest(str(split), ['all', *SPLITS])}")
    labels = names or [_short_name(each, locations) for each in locations]
    return [_open(*each, split) for each in zip(labels, locations, strict=True)]


def with_figure(sets: Sequence[ImageSet], choices: Sequence[str]) -> list[ImageSet]:
    """With a crop on each of the figure's images. A choice may start with its set's name."""
    crops: dict[str, Crop] = {}
    names = [f"{each.name}/{name}" for each in sets for name in each.names]
    if len(choices) > _MOST_IN_A_FIGURE:
        raise UserError(f"A figure holds at most {_MOST_IN_A_FIGURE} images.")
    for text in choices:
        if not (found := parse_choice(text, names)):
            raise UserError(f"--figure {text} is none of the images, such as {abridge(names, 3)}.")
        if found[0] in crops:
            raise UserError(f"--figure names {found[0]} twice. It shows one crop of each image.")
        crops[found[0]] = found[1]
    for each in () if choices else sets:
        chosen = spread_over(sorted(each.names), max(1, _IMAGES_IN_A_FIGURE // len(sets)))
        crops |= {f"{each.name}/{name}": Crop() for name in chosen}
    return [
        replace(s, items=[replace(i, crop=crops.get(f"{s.name}/{i.name}")) for i in s.items])
        for s in sets
    ]


def _short_name(location: Location, among: Sequence[Location]) -> str:
    """The shortest end of its path that says something, and that no other set has."""
    parts, others = location.path.split("/"), [each for each in among if each != location]
    for count in range(1, len(parts) + 1):
        end = "/".join(parts[-count:])
        is_shared = any(f"/{other.path}".endswith(f"/{end}") for other in others)
        if not is_shared and parts[-count].lower() not in _VAGUE_NAMES:
            return legible(end)
    return legible(location.uri)


def _open(name: str, location: Location, split: str | None) -> ImageSet:
    if isinstance(data := find_data(location), DatasetRef):
        pairs = open_dataset(data).pairs
        found = [(p.split, Item(p.hazy, functools.partial(_read_pair, data, p))) for p in pairs]
    else:
        found = [
            (
                (match.split or "train") if match.clear else "test",
                Item(match.hazy, functools.partial(read_match, match, data.files_of([match]))),
            )
            for match in data.pairing.matches
        ]
    split = split or ("test" if any(part == "test" for part, _ in found) else "all")
    if not (items := [item for part, item in found if split in ("all", part)]):
        raise UserError(f"{location} has no {split} pairs. `prepare` makes a validation split.")
    return ImageSet(name, location, data, split, items)


def _read_pair(dataset: DatasetRef, pair: Pair) -> dict[str, Pixels]:
    return open_dataset(dataset).read(pair, ("hazy", "clear", "mask"))
