"""`list`: runs, searches, jobs and models."""

import builtins
from collections.abc import Sequence
from typing import cast

from raydehaze.cluster.address import jobs_address
from raydehaze.errors import UserError, suggest
from raydehaze.results import Listed, Record
from raydehaze.runs.record import RUNS, SEARCHES, storage_at
from raydehaze.upkeep.inventory import stored_runs

KINDS = (RUNS, SEARCHES, "jobs", "models")


def list(
    kinds: str | Sequence[str] = (), *, storage: str | None = None, address: str | None = None
) -> Listed:
    """By default all four kinds, but jobs only where a cluster's address is known."""
    wanted = [kinds] if isinstance(kinds, str) else kinds
    for kind in set(wanted) - set(KINDS):
        raise UserError(f"There are no '{kind}' to list. {suggest(kind, KINDS)}")
    wanted = wanted or [kind for kind in KINDS if kind != "jobs" or address or jobs_address()]
    if (address and "jobs" not in wanted) or (storage and not {RUNS, SEARCHES} & set(wanted)):
        raise UserError("--storage is for runs and searches, and --address for jobs.")
    if storage and not storage_at(storage).exists():
        raise UserError(f"There is nothing at {storage_at(storage)}.")
    return cast(Listed, {kind: _rows(kind, storage, address) for kind in wanted})


def _rows(kind: str, storage: str | None, address: str | None) -> builtins.list[Record]:
    # Ray and MLflow are slow to import.
    if kind == "jobs":
        from raydehaze.cluster.submit import Jobs

        return Jobs(address).all()
    if kind == "models":
        from raydehaze.tracking.registry import versions
        from raydehaze.tracking.store import has_store, open_client

        return versions(open_client()) if has_store() else []
    rows = [run.describe() for run in stored_runs(storage_at(storage) / kind)]
    return sorted(rows, key=lambda row: row["changed"])
