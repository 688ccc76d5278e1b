"""`prepare`: image pairs become Parquet shards and a data report."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from raydehaze.data import dataset, preparation
from raydehaze.data.dataset import DatasetRef, read_dataset_manifest
from raydehaze.data.report import read_findings, warnings_in
from raydehaze.data.shard_tasks import plan_shards, run_shard
from raydehaze.data.sources import Source, scan
from raydehaze.errors import UserError
from raydehaze.manifests import stored_kind
from raydehaze.storage import MANIFEST, Location
from raydehaze.workflows.progress import console
from raydehaze.workflows.tasks import spread

BYTES_WORTH_RAY = 1 << 30


def prepare(
    source: Sequence[str] = (),
    out: str = "",
    *,
    hazy: str | None = None,
    clear: str | None = None,
    depth: str | None = None,
    masks: str | None = None,
    test: Sequence[str] = (),
    validation: Sequence[str] = (),
    skip_bad: bool = False,
) -> dict[str, Any]:
    """`source` is one or more folders or CSV files. `test` and `validation` are name patterns."""
    roots = [Location.of(each) for each in ([source] if isinstance(source, str) else source)]
    given = {"hazy": hazy, "clear": clear, "depth": depth, "mask": masks}
    folders = {role: Location.of(path) for role, path in given.items() if path}
    if not hazy and (folders or not roots):
        raise UserError(
            "Give a SOURCE, or --hazy FOLDER with any of --clear, --depth and --masks beside it."
        )
    folder = Location.of(out)
    found = scan(*roots, folders=folders, splits={"validation": validation, "test": test})
    if not _is_current(found, folder, skip_bad):
        preparation.refuse_foreign_files(folder)
        _write(found, folder, skip_bad)
    return describe_dataset(folder)


def describe_dataset(folder: Location) -> dict[str, Any]:
    described = {"dataset": folder.uri, **read_dataset_manifest(folder), **read_findings(folder)}
    return described | {"warnings": warnings_in(described)}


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
    if not _is_current(source, folder, skip_bad=False):
        _write(source, folder, skip_bad=False, on_driver=on_driver)
        described = describe_dataset(folder)
        if (warnings := described["warnings"]) and not source.is_photos:
            console.print("\n".join([*warnings, f"See {described['report']}"]))
    return DatasetRef.at(folder)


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
