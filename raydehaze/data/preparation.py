"""Turns a source into a dataset: shard tasks that can run anywhere, and the step that ends them."""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from raydehaze.data import dataset
from raydehaze.data.dataset import Pair
from raydehaze.data.pairing import Match
from raydehaze.data.shards import INDEX, encode_image, write_index, write_shard, write_table
from raydehaze.data.sources import Source, align
from raydehaze.errors import UserError, abridge
from raydehaze.imaging.files import Pixels, decode
from raydehaze.storage import MANIFEST, Location, digest, write_manifest

SHARDS = "shards"
VALIDATION_SHARE = 0.1
_MOST_SHARD_BYTES = 32 << 20  # Of source files.
_LEAST_SHARDS = 4


@dataclass(frozen=True)
class ShardTask:
    source: Location
    folder: Location
    shard: str
    matches: list[Match]  # All the pairs of a clear image are in one task.
    skip_bad: bool


@dataclass
class ShardResult:
    index: list[dict[str, Any]] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)  # Of each stored image's pixels.
    problems: list[str] = field(default_factory=list)


def plan_shards(
    source: Source, folder: Location, edition: str, skip_bad: bool
) -> Iterator[ShardTask]:
    total = sum(file.size for file in source.files.values())
    limit = min(_MOST_SHARD_BYTES, total / _LEAST_SHARDS)
    ordered = sorted(source.pairing.matches, key=lambda match: match.clear)
    shards, size = (f"{SHARDS}/{edition}/{number:06}.parquet" for number in itertools.count()), 0
    pending: list[Match] = []
    for clear, group in itertools.groupby(ordered, lambda match: match.clear):
        if pending and size >= limit:
            yield ShardTask(source.root, folder, next(shards), pending, skip_bad)
            pending, size = [], 0
        matches = list(group)
        pending += matches
        size += sum(source.files[name].size for name in [clear, *(m.hazy for m in matches)])
    yield ShardTask(source.root, folder, next(shards), pending, skip_bad)


def run_shard(task: ShardTask) -> ShardResult:
    result, images = ShardResult(), []

    def load(name: str) -> tuple[bytes, Pixels]:
        file = (task.source / name).read()
        return file, decode(file, name)

    def keep(name: str, pixels: Pixels, file: bytes) -> None:
        images.append(encode_image(name, pixels, file))
        content = hashlib.sha256(np.ascontiguousarray(pixels).data)
        result.hashes[name] = digest([pixels.shape, content.hexdigest()])

    clear_name = None
    for match in task.matches:
        try:
            if match.clear != clear_name:
                (clear_file, clear), clear_name = load(match.clear), match.clear
            hazy_file, hazy = load(match.hazy)
            aligned = align(clear, hazy, match)
            if match.clear not in result.hashes:
                keep(match.clear, aligned, clear_file if aligned is clear else b"")
                clear = aligned  # Further hazy images must now have this size.
        except UserError as error:
            result.problems.append(str(error))
        else:
            keep(match.hazy, hazy, hazy_file)
    if task.skip_bad or not result.problems:
        result.index = write_shard(task.folder, task.shard, images)
    return result


def refuse_problems(problems: Sequence[str]) -> None:
    if problems:
        raise UserError(
            abridge(dict.fromkeys(problems), separator="\n")
            + "\nFix or remove these files, or leave them out with `prepare --skip-bad`."
        )


def finish(source: Source, folder: Location, results: Sequence[ShardResult]) -> None:
    """Split the pairs, and write the index, the pairs and, last, the manifest."""
    hashes = {name: value for result in results for name, value in result.hashes.items()}
    problems = sorted({problem for result in results for problem in result.problems})
    if not hashes:
        raise UserError(f"No pair in {source.root} is usable:\n{abridge(problems, 5, chr(10))}")
    pairs = split_by_scene([m for m in source.pairing.matches if m.hazy in hashes], hashes)
    index = sorted((row for result in results for row in result.index), key=lambda r: r["name"])
    (folder / MANIFEST).delete()
    write_index(folder, index)
    write_table(folder / dataset.PAIRS, pa.Table.from_pylist([asdict(pair) for pair in pairs]))
    counts = Counter(pair.split for pair in pairs)
    write_manifest(
        folder,
        dataset.KIND,
        dataset.FORMAT,
        fingerprint=digest([(p.hazy, hashes[p.hazy], p.scene, p.split) for p in pairs]),
        source=source.root.uri,
        source_stamp=source.stamp,
        pairs=len(pairs),
        scenes=len({pair.scene for pair in pairs}),
        splits={split: counts[split] for split in dataset.SPLITS},
        bytes=sum(row["length"] for row in index),
        orphans=source.pairing.orphans,
        skipped=problems,
    )


def is_own_file(name: str) -> bool:
    """Whether a file in a dataset's folder, other than the manifest, may be replaced."""
    is_shard = re.fullmatch(rf"{SHARDS}/[0-9a-f]{{8}}/(\d+\.parquet|\..*)", name)
    return bool(is_shard) or name in (INDEX, dataset.PAIRS) or name.startswith(".")


def drop_other_editions(folder: Location, edition: str) -> None:
    for name in {file.name.partition("/")[0] for file in (folder / SHARDS).files()} - {edition}:
        (folder / SHARDS / name).delete()


def split_by_scene(matches: Sequence[Match], hashes: dict[str, str]) -> list[Pair]:
    """Folders decide the test split. A scene is validated on or trained on, never both."""
    held_out = {hashes[match.clear] for match in matches if match.split == "validation"}
    if not held_out:
        # Sorting hashes is a shuffle that needs no seed and that file names cannot bias.
        scenes = sorted({hashes[match.clear] for match in matches if match.split is None})
        count = max(1, round(len(scenes) * VALIDATION_SHARE)) if len(scenes) > 1 else 0
        held_out = set(scenes[:count])

    def split(match: Match) -> str:
        if match.split == "test":
            return "test"
        return "validation" if hashes[match.clear] in held_out else "train"

    return [Pair(match.hazy, match.clear, hashes[match.clear], split(match)) for match in matches]
