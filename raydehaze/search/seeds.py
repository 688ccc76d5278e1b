"""One config trained with several seeds, side by side, as trials that all run to their end."""

from dataclasses import dataclass

from raydehaze.config.schema import Config
from raydehaze.config.space import SearchConfig
from raydehaze.errors import RunError
from raydehaze.inference.bundle import copy_bundle, read_bundle_manifest
from raydehaze.results import Record
from raydehaze.runs.publish import publish
from raydehaze.search.agenda import SEED, Repetition, has_work
from raydehaze.search.coordinator import run_trials
from raydehaze.search.objective import Trainer
from raydehaze.search.store import SEEDS, TrialStore
from raydehaze.storage.location import Location
from raydehaze.tracking.runs import TrackedRun
from raydehaze.training.checkpoints import Checkpoints
from raydehaze.training.job import Job


@dataclass(frozen=True)
class Seeds:
    config: Config
    folder: Location
    count: int

    def _agenda(self) -> Repetition:
        seeds = [(self.config.train.seed + offset) % 2**32 for offset in range(self.count)]
        wanted = {f"{self.folder.name}-seed-{seed}": {SEED: seed} for seed in seeds}
        return Repetition(TrialStore(self.folder / SEEDS), SearchConfig(), wanted)

    def are_trained(self) -> bool:
        return not has_work(self._agenda())

    def train(self, job: Job, run: TrackedRun) -> list[Record]:
        """Each seed's result. If one fails there is none, or their mean would hide it."""
        store = (agenda := self._agenda()).store
        trials = run_trials("Training", agenda, Trainer(self.config), job, run)[: self.count]
        for trial in trials:
            if trial.status != "complete":
                raise RunError(f"Seed {trial.params[SEED]} failed with {trial.error}")
        results = []
        for trial in trials:
            bundle = self.folder / f"model-seed-{trial.params[SEED]}"
            if best := Checkpoints(store.folder(trial.number)).best_at_end():
                copy_bundle(best, bundle)
            origin = read_bundle_manifest(bundle)["provenance"]
            results.append(
                {"seed": trial.params[SEED], "steps": trial.steps, "resumed_from": None}
                | {"best_step": origin["step"], "metrics": origin["validation"]}
                | dict(publish(bundle, self.config.run.register, run, trial.run_id))
                | {"run_id": trial.run_id}
            )
        return results
