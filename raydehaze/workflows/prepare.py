"""`prepare`: image pairs become Parquet shards."""

from contextlib import closing
from typing import Any

from raydehaze.cluster import session
from raydehaze.cluster.access import require_readable_everywhere, require_writable_everywhere
from raydehaze.cluster.data import run_tasks
from raydehaze.data import dataset, preparation
from raydehaze.data.dataset import DatasetRef, read_dataset_manifest
from raydehaze.data.sources import Source, scan
from raydehaze.errors import UserError, abridge
from raydehaze.storage import MANIFEST, Location, digest, stored_kind
from raydehaze.workflows.progress import console, with_progress


def prepare(source: str, out: str, *, skip_bad: bool = False) -> dict[str, Any]:
    """Does nothing if `out` already holds this source as it is now."""
    found, folder = scan(Location.of(source)), Location.of(out)
    if not _is_current(found, folder, skip_bad):
        _refuse_foreign_files(folder)
        _write(found, folder, skip_bad)
    return describe_dataset(folder)


def describe_dataset(folder: Location) -> dict[str, Any]:
    return {"dataset": folder.uri, **read_dataset_manifest(folder)}


def find_data(data: Location) -> DatasetRef | Source:
    return DatasetRef.at(data) if stored_kind(data) == dataset.KIND else scan(data)


def require_access(data: DatasetRef | Source, results: Location) -> None:
    require_writable_everywhere(results)
    if isinstance(data, DatasetRef):
        require_readable_everywhere(data.folder / MANIFEST, data.folder)
    else:
        require_readable_everywhere(data.root / next(iter(data.files)), data.root)


def ensure_prepared(source: DatasetRef | Source, storage: Location) -> DatasetRef:
    """Prepared shards as they are; a plain folder through a copy that is kept under `storage`."""
    if isinstance(source, DatasetRef):
        return source
    folder = storage / "datasets" / source.stamp
    if not _is_current(source, folder, skip_bad=False):
        _write(source, folder, skip_bad=False)
    return DatasetRef.at(folder)


def _is_current(source: Source, folder: Location, skip_bad: bool) -> bool:
    if stored_kind(folder) != dataset.KIND:
        return False
    manifest = read_dataset_manifest(folder)
    return manifest["source_stamp"] == source.stamp and (skip_bad or not manifest["skipped"])


def _refuse_foreign_files(folder: Location) -> None:
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give a new or empty folder.")
    names = [file.name for file in folder.files()]
    if stored_kind(folder) == dataset.KIND:
        names.remove(MANIFEST)
    if foreign := [name for name in names if not preparation.is_own_file(name)]:
        raise UserError(
            f"{folder} holds other files ({abridge(foreign, 3)}). Give an empty folder."
        )


def _write(source: Source, folder: Location, skip_bad: bool) -> None:
    """New shards go beside any old ones, so a failure leaves the old dataset whole."""
    folder.check_writable()
    if orphans := source.pairing.orphans:
        console.print(f"{len(orphans)} image(s) are in no pair: {abridge(orphans, 3)}")
    edition = digest([source.stamp, skip_bad])[:8]  # Two runs at once write the same files.
    tasks = list(preparation.plan_shards(source, folder, edition, skip_bad))
    with session.scope():
        session.connect()
        require_access(source, folder)
        results = []
        try:
            with closing(run_tasks(preparation.run_shard, tasks)) as running:
                for result in with_progress("Preparing", running, len(tasks)):
                    results.append(result)
                    if not skip_bad:
                        preparation.refuse_problems(result.problems)
            if not _is_current(source, folder, skip_bad):
                preparation.finish(source, folder, results)
                preparation.drop_other_editions(folder, edition)
        except UserError:
            (folder / preparation.SHARDS / edition).delete()
            raise
