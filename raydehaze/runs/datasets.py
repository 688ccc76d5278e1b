"""Finds data, and turns it into shards unless it is that already."""

from contextlib import closing
from typing import cast

from raydehaze.cluster.spread import spread
from raydehaze.data import dataset, preparation
from raydehaze.data.dataset import DatasetRef, read_dataset_manifest
from raydehaze.data.report import read_findings, warnings_in
from raydehaze.data.shard_tasks import plan_shards, run_shard
from raydehaze.data.sources import Source, scan
from raydehaze.progress import console
from raydehaze.results import Prepared
from raydehaze.storage.location import MANIFEST, Location
from raydehaze.storage.manifest import stored_kind

BYTES_WORTH_RAY = 1 << 30


def describe_dataset(folder: Location) -> Prepared:
    described = {"dataset": folder.uri, **read_dataset_manifest(folder), **read_findings(folder)}
    return cast(Prepared, described | {"warnings": warnings_in(described)})


def find_data(data: Location) -> DatasetRef | Source:
    return DatasetRef.at(data) if stored_kind(data) == dataset.KIND else scan(data)


def sample_files(data: DatasetRef | Source) -> list[Location]:
    """A node that can read these can read the data."""
    if isinstance(data, DatasetRef):
        return [data.folder / MANIFEST]
    by_folder = {file.location.parent: file.location for file in data.files.values()}
    return list(by_folder.values())[:: 1 + len(by_folder) // 8]


def ensure_prepared(
    source: DatasetRef | Source, storage: Location, on_driver: bool = False
) -> DatasetRef:
    """Prepared shards as they are; a plain source through a copy that is kept under `storage`.

    `on_driver` is for a few files that other nodes cannot see.
    """
    if isinstance(source, DatasetRef):
        return source
    folder = storage / "datasets" / source.stamp
    for note in source.notes:
        console.print(note)
    if not _is_current(source, folder, skip_bad=False):
        _write(source, folder, skip_bad=False, on_driver=on_driver)
        described = describe_dataset(folder)
        if (warnings := described["warnings"]) and not source.is_photos:
            console.print("\n".join([*warnings, f"See {described['report']}"]))
    return DatasetRef.at(folder)


def prepare_into(source: Source, folder: Location, skip_bad: bool) -> None:
    if not _is_current(source, folder, skip_bad):
        preparation.refuse_foreign_files(folder)
        _write(source, folder, skip_bad)


def _is_current(source: Source, folder: Location, skip_bad: bool) -> bool:
    if stored_kind(folder) != dataset.KIND:
        return False
    manifest = read_dataset_manifest(folder)
    return manifest["source_stamp"] == source.stamp and (skip_bad or not manifest["skipped"])


def _write(source: Source, folder: Location, skip_bad: bool, on_driver: bool = False) -> None:
    """New shards go beside any old ones, so a failure leaves the old dataset whole."""
    folder.check_writable()
    tasks = list(plan_shards(source, folder))
    results, left = preparation.sort_out(folder, tasks)
    if results and left:
        console.print(f"{len(results)} of {len(tasks)} shards are done already.")
    is_large = sum(file.size for task in left for file in task.files.values()) > BYTES_WORTH_RAY
    running = (
        (run_shard(task) for task in left)
        if on_driver
        else spread(
            "Preparing",
            run_shard,
            left,
            is_large=is_large,
            reads=sample_files(source),
            writes=folder,
        )
    )
    with closing(running):
        for result in running:
            results.append(result)
            if not skip_bad:
                preparation.refuse_problems(source, result.problems)
    if not _is_current(source, folder, skip_bad):  # Another run may have been quicker.
        preparation.finish(source, folder, results)
        preparation.drop_other_shards(folder, tasks)
