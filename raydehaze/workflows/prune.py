"""`prune`: frees the storage that no run needs any more."""

from contextlib import nullcontext

from raydehaze.errors import UserError
from raydehaze.results import Pruned
from raydehaze.runs.record import RUNS, SEARCHES, storage_at
from raydehaze.storage.lease import BusyError, lease_run
from raydehaze.storage.location import Location
from raydehaze.upkeep.inventory import StoredRun, stored_runs
from raydehaze.upkeep.pruning import Leftover, spent_checkpoints, unused_caches


def prune(storage: str | None = None, *, yes: bool = False) -> Pruned:
    """Without `yes`, it only says what it would delete."""
    root = storage_at(storage)
    if storage and not root.exists():
        raise UserError(f"There is nothing at {root}.")
    gone, kept = list[Leftover](), list[str]()
    for run in _runs(root):
        if run.state != "finished":
            kept.append(f"'{run.folder.name}', which is {run.state}.")
        elif spent := spent_checkpoints(run):
            try:
                with lease_run(run.folder) if yes else nullcontext():
                    gone += _removed(spent, yes)
            except BusyError:
                kept.append(f"'{run.folder.name}', which is running.")
    caches, reasons = unused_caches(root, _runs(root))  # Anew, as a run may have begun meanwhile.
    gone += _removed(caches, yes)
    return {
        "deleted": yes,
        "items": [{"path": e.location.uri, "kind": e.kind, "bytes": e.size} for e in gone],
        "bytes": sum(each.size for each in gone),
        "kept": kept + reasons,
    }


def _runs(root: Location) -> list[StoredRun]:
    return stored_runs(root / RUNS) + stored_runs(root / SEARCHES)


def _removed(leftovers: list[Leftover], yes: bool) -> list[Leftover]:
    for each in leftovers if yes else ():
        each.location.delete()
    return leftovers
