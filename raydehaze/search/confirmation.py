"""Tells a search's gain from its luck, by running the leaders and the base with fresh seeds.

A leader's own score is the highest of many, so it is left out of the verdict.
"""

from dataclasses import dataclass

import numpy as np

from raydehaze.evaluation.intervals import paired_interval
from raydehaze.results import Record
from raydehaze.search.agenda import SEED, Repetition
from raydehaze.search.objective import Objective
from raydehaze.search.store import TrialStore
from raydehaze.search.trial import Trial, leaders, ranked


@dataclass(frozen=True)
class Confirmation:
    objective: Objective
    trials: list[Trial]
    store: TrialStore

    def _leaders(self) -> list[Trial]:
        """None if there is no base to compare with."""
        search = self.objective.space.search
        is_possible = search.reruns and self.trials and self.trials[0].status == "complete"
        return leaders(self.trials, search.leaders) if is_possible else []

    def _seeds(self) -> list[int]:
        first, count = self.objective.base.train.seed + 1, self.objective.space.search.reruns
        return [seed % 2**32 for seed in range(first, first + count)]

    def agenda(self) -> Repetition:
        rivals, seeds = self._leaders(), self._seeds()
        wanted = {
            f"trial-{trial.number}-seed-{seed}": trial.params | {SEED: seed}
            for trial in self.trials[: bool(rivals)] + rivals
            for seed in seeds
        }
        search = self.objective.space.search
        return Repetition(self.store, search, wanted, lambda rerun: rerun.params[SEED] == seeds[0])

    def reruns_of(self, trial: Trial) -> list[Trial]:
        wanted = [trial.params | {SEED: seed} for seed in self._seeds()]
        return [rerun for rerun in self.store.load() if rerun.params in wanted]

    def verdict(self) -> tuple[Trial, list[Record]]:
        """The best trial, and each leader's gain over the base. In a gain, more is better."""
        if not (rivals := self._leaders()):
            return ranked(self.trials)[0], []
        gains = [{"trial": trial.number} | self._gain(trial) for trial in rivals]
        proven = [gain for gain in gains if (gain["low"] or 0) > 0]
        best = max(proven, key=lambda gain: gain["difference"] or 0, default={"trial": 0})
        return self.trials[int(best["trial"] or 0)], gains

    def _gain(self, trial: Trial) -> Record:
        """Unknown if a rerun failed: leaving that one out would flatter its side."""
        sides = self.reruns_of(trial), self.reruns_of(self.trials[0])
        reruns = [rerun for side in sides for rerun in side]
        scenes = {tuple(scene for scene, _ in rerun.by_pair) for rerun in reruns}
        if len(scenes) != 1 or any(r.status != "complete" or not r.by_pair for r in reruns):
            return {"difference": None, "low": None, "high": None}
        after, before = (np.array([[s for _, s in r.by_pair] for r in side]) for side in sides)
        return paired_interval(scenes.pop(), after, before)
