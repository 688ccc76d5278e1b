"""Finds what no run needs any more: checkpoints of finished work, and caches."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from raydehaze.errors import UserError
from raydehaze.networks import NETWORKS
from raydehaze.storage.location import MANIFEST, Location
from raydehaze.storage.manifest import stored_kind
from raydehaze.training.folders import BEST, LATEST, RESULT
from raydehaze.upkeep.inventory import StoredRun

_DATASET = re.compile(r"[0-9a-f]{16}")
_DEPTH = re.compile(r"receipts|(maps|teacher|estimator)-[0-9a-f]{16}")


@dataclass(frozen=True)
class Leftover:
    location: Location
    kind: str
    size: int


def spent_checkpoints(run: StoredRun) -> list[Leftover]:
    """Every model stays, and the best weights of each trial."""
    if run.state != "finished":
        return []
    parts = [
        store.folder(trial.number) / LATEST
        for store in run.stores()
        for trial in store.load()
        if trial.status == "complete"
    ]
    if "outcome" in run.values and stored_kind(run.folder / RESULT):
        parts += [run.folder / LATEST, run.folder / BEST]
    return [Leftover(part, "checkpoints", size) for part in parts if (size := run.bytes_in(part))]


def unused_caches(storage: Location, runs: Sequence[StoredRun]) -> tuple[list[Leftover], list[str]]:
    """With the reason, if all must stay. Only folders that raydehaze named are among them."""
    waiting = [run for run in runs if run.state != "finished"]
    for run in waiting:
        if "datasets" not in run.values:
            return [], [f"The caches, because '{run.folder.name}' has not said which it uses."]
    used = {uri.rpartition("/")[2] for run in waiting for uri in run.values["datasets"]}
    # Where a run was given shards as its data, they may be the only copy.
    used |= {name for run in runs for name in _DATASET.findall(str(run.values.get("sources")))}
    # A live run may be preparing new shards, which its record does not have yet.
    is_busy = any(run.state == "running" for run in runs)
    folders = [
        folder
        for folder in _named_like(storage / "datasets", _DATASET)
        if folder.name not in used and (_has_source(folder) if stored_kind(folder) else not is_busy)
    ]
    if not any(NETWORKS[run.values["identity"]["network"]].stages for run in waiting):
        folders += _named_like(storage / "depth", _DEPTH)
    return [Leftover(f, "cache", sum(file.size for file in f.files())) for f in folders], []


def _has_source(dataset: Location) -> bool:
    """Shards whose source is gone are the only copy."""
    with contextlib.suppress(UserError):
        sources = (dataset / MANIFEST).read_json()["source"].split(", ")
        return all(Location.of(each).exists() for each in sources)
    return False


def _named_like(parent: Location, pattern: re.Pattern[str]) -> list[Location]:
    return [
        parent / e.name
        for e in sorted(parent.children())
        if e.size < 0 and pattern.fullmatch(e.name)
    ]
