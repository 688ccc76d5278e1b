"""The runs and searches in a storage."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from raydehaze.results import Record
from raydehaze.runs.record import RECORD, RunRecord
from raydehaze.search.store import RERUNS, SEEDS, TrialStore
from raydehaze.storage.lease import is_held
from raydehaze.storage.location import MANIFEST, DamagedError, FileEntry, Location
from raydehaze.storage.waiting import REQUESTS_AT_ONCE
from raydehaze.training.folders import LATEST


@dataclass(frozen=True)
class StoredRun:
    folder: Location
    files: list[FileEntry]
    values: Record  # Of its record. Empty if that is damaged, or is not written yet.
    state: str  # running, finished, stopped or damaged.

    @classmethod
    def at(cls, folder: Location) -> Self:
        try:
            record = RunRecord(folder)
            values, state = record.values, "finished" if record.is_finished else "stopped"
        except DamagedError:
            values, state = {}, "damaged"
        return cls(folder, folder.files(), values, "running" if is_held(folder) else state)

    def stores(self) -> list[TrialStore]:
        return [
            TrialStore(each) for each in (self.folder, self.folder / RERUNS, self.folder / SEEDS)
        ]

    def bytes_in(self, part: Location) -> int:
        return sum(file.size for file in self.files if part.holds(self.folder / file.name))

    def describe(self) -> Record:
        trials = TrialStore(self.folder).load()
        seeds = TrialStore(self.folder / SEEDS).load()
        steps, score = self._reached()
        scores = [trial.score for trial in trials if trial.status == "complete" and trial.score]
        if seeds:
            steps = min(each.steps for each in seeds)
            known = [each.score for each in seeds if each.score is not None]
            score = statistics.mean(known) if known else None
        if scores:  # A metric for which less is better is stored negated.
            score = self.values.get("sign", 1) * max(scores)
        return {
            "name": self.folder.name,
            "state": self.state,
            "network": self.values.get("identity", {}).get("network"),
            **({"trials": len(trials)} if trials else {"steps": steps}),
            "score": self.values.get("score", score) if self.state == "finished" else score,
            "bytes": self.bytes_in(self.folder),
            "changed": max((f.modified_ns for f in self.files if f.size), default=0) / 1e9,
        }

    def _reached(self) -> tuple[int | None, float | None]:
        """A single training's steps, and its best validation score so far."""
        names = [f.name for f in self.files if f.name.startswith(f"{LATEST}/")]
        if outcome := self.values.get("outcome"):
            steps, scores = outcome["steps"], outcome["metrics"]
        elif manifests := [name for name in names if name.endswith(MANIFEST)]:
            position = (self.folder / manifests[-1]).read_json()["position"]
            steps, scores = position["step"], position["best_scores"]
        else:
            return None, None
        return steps, scores.get("score", scores.get("psnr"))


def stored_runs(parent: Location) -> list[StoredRun]:
    folders = [parent / entry.name for entry in sorted(parent.children()) if entry.size < 0]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        runs = list(pool.map(StoredRun.at, folders))
    return [r for r in runs if r.state == "running" or any(f.name == RECORD for f in r.files)]
