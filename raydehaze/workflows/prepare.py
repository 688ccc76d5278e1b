"""`prepare`: image pairs become Parquet shards and a data report."""

from collections.abc import Sequence

from raydehaze.data.sources import scan
from raydehaze.errors import UserError
from raydehaze.results import Prepared
from raydehaze.runs.datasets import describe_dataset, prepare_into
from raydehaze.storage.location import Location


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
) -> Prepared:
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
    prepare_into(found, folder, skip_bad)
    prepared = describe_dataset(folder)
    prepared["warnings"] += found.notes
    return prepared
