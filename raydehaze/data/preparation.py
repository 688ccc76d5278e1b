"""Makes a dataset of finished shards, and looks after its folder."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from raydehaze.data import dataset, report
from raydehaze.data.dataset import Pair
from raydehaze.data.pairing import Match
from raydehaze.data.shard_tasks import RECEIPTS, SHARDS, ShardResult, ShardTask
from raydehaze.data.shards import INDEX, INDEX_SCHEMA, read_table, write_table
from raydehaze.data.sources import Source
from raydehaze.errors import UserError, abridge
from raydehaze.storage.location import MANIFEST, Location, digest
from raydehaze.storage.manifest import stored_kind, write_manifest

VALIDATION_SHARE = 0.1
_SHARD_OR_RECEIPT = re.compile(rf"({SHARDS}/[0-9a-f]+|{RECEIPTS})/[0-9a-f]+\.parquet")


def refuse_foreign_files(folder: Location) -> None:
    own = {INDEX, dataset.PAIRS}
    if stored_kind(folder) == dataset.KIND:
        own.add(MANIFEST)
    if MANIFEST in own or (folder / INDEX).is_file():
        own |= {report.PAGE, report.FINDINGS}
    folder.check_holds_only(lambda name: name in own or bool(_SHARD_OR_RECEIPT.fullmatch(name)))


def sort_out(
    folder: Location, tasks: Sequence[ShardTask]
) -> tuple[list[ShardResult], list[ShardTask]]:
    """The results of the tasks that an earlier run finished, and the other tasks."""
    present = {file.name for file in folder.files()}
    is_done = [{task.shard, task.receipt} <= present for task in tasks]
    done = (task for task, finished in zip(tasks, is_done, strict=True) if finished)
    results = [ShardResult(read_table(folder / task.receipt)) for task in done]
    return results, [task for task, finished in zip(tasks, is_done, strict=True) if not finished]


def refuse_problems(source: Source, problems: Sequence[str]) -> None:
    if problems:
        choice = "" if source.is_photos else ", or leave them out with `prepare --skip-bad`"
        listed = abridge(dict.fromkeys(problems), separator="\n")
        raise UserError(f"{listed}\nFix or remove these files{choice}.")


def finish(source: Source, folder: Location, results: Sequence[ShardResult]) -> None:
    """Split the pairs, and write the index, the pairs, the report and, last, the manifest."""
    images = pa.concat_tables(result.receipt for result in results)
    images = images.sort_by([("name", "ascending"), ("shard", "ascending")])
    problems = sorted({problem for result in results for problem in result.problems})
    if not len(images):
        raise UserError(f"No pair in {source.label} is usable:\n{abridge(problems, 5, chr(10))}")
    measured = images.drop_columns(["shard", "offset", "length", "tile_offsets"]).to_pylist()
    # A file may be one pair's clear image and another's hazy one, and then has two rows.
    measures = {
        row["name"]: row for row in sorted(measured, key=lambda r: r["density"] is not None)
    }
    matches = [
        m for m in source.pairing.matches if measures.get(m.hazy, {}).get("density") is not None
    ]
    pairs = split_by_scene(matches, measures)
    (folder / MANIFEST).delete()
    write_table(folder / INDEX, images.select(INDEX_SCHEMA.names))
    write_table(folder / dataset.PAIRS, pa.Table.from_pylist([vars(pair) for pair in pairs]))
    counts = Counter(pair.split for pair in pairs)
    extras = [measures[name]["hash"] for pair in pairs for name in (pair.depth, pair.mask) if name]
    stored = images.group_by(["shard", "offset", "length"]).aggregate([])
    summary = {
        "fingerprint": digest(
            [(p.hazy, measures[p.hazy]["hash"], p.scene, p.split) for p in pairs]
        ),
        "maps_fingerprint": digest(extras),
        "source": source.label,
        "source_stamp": source.stamp,
        "pairs": len(pairs),
        "hazy_only": sum(pair.clear is None for pair in pairs),
        "depth_maps": sum(pair.depth is not None for pair in pairs),
        "masks": sum(pair.mask is not None for pair in pairs),
        "scenes": len({pair.scene for pair in pairs}),
        "splits": {split: counts[split] for split in dataset.SPLITS},
        "bytes": int(stored["length"].to_numpy().sum()),
        "orphans": source.pairing.orphans
        + sorted({m.depth for m in matches if m.depth and m.depth not in measures}),
        "skipped": problems,
    }
    report.write_report(folder, summary, pairs, measures)
    write_manifest(folder, dataset.KIND, dataset.FORMAT, **summary)


def drop_other_shards(folder: Location, tasks: Sequence[ShardTask]) -> None:
    wanted = {name for task in tasks for name in (task.shard, task.receipt)}
    for file in folder.files():
        if _SHARD_OR_RECEIPT.fullmatch(file.name) and file.name not in wanted:
            (folder / file.name).delete()


def split_by_scene(matches: Sequence[Match], measures: dict[str, dict[str, Any]]) -> list[Pair]:
    """The source decides the test split. A scene is validated on or trained on, never both."""

    def scene(match: Match) -> str:
        return str(measures[match.clear or match.hazy]["hash"])

    held_out = {scene(match) for match in matches if match.clear and match.split == "validation"}
    if not held_out:
        # Sorting hashes is a shuffle that needs no seed and that file names cannot bias.
        scenes = sorted({scene(match) for match in matches if match.clear and match.split is None})
        count = max(1, round(len(scenes) * VALIDATION_SHARE)) if len(scenes) > 1 else 0
        held_out = set(scenes[:count])

    def pair(match: Match) -> Pair:
        split = "validation" if scene(match) in held_out else "train"
        if match.split == "test" or not match.clear:  # Hazy-only images can only be scored.
            split = "test"
        density = measures[match.hazy]["density"]
        signature = measures[match.clear or match.hazy]["signature"]
        depth = match.depth if match.depth in measures else None
        return Pair(
            match.hazy, match.clear, scene(match), split, depth, match.mask, density, signature
        )

    return [pair(match) for match in matches]
