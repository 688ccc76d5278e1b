"""Which trials are to be run: those that Optuna proposes, or a fixed list."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from raydehaze.config.space import SearchConfig
from raydehaze.search.objective import Objective
from raydehaze.search.store import TrialStore
from raydehaze.search.trial import Trial, leaders

SEED = "train.seed"


class Agenda(Protocol):
    @property
    def store(self) -> TrialStore: ...

    @property
    def search(self) -> SearchConfig: ...

    def is_unfinished(self, trial: Trial) -> bool:
        """Whether a stored trial is to be taken up again."""

    def next_params(self, trials: list[Trial], seconds: float) -> dict[str, Any] | None:
        """None once nothing is left to start."""

    def name(self, trial: Trial) -> str: ...

    def keeps_weights(self, trial: Trial, trials: list[Trial]) -> bool: ...


def is_spent(search: SearchConfig, seconds: float) -> bool:
    return search.minutes is not None and seconds >= 60 * search.minutes


def has_work(agenda: Agenda, seconds: float = 0) -> bool:
    trials = agenda.store.load()
    return any(map(agenda.is_unfinished, trials)) or agenda.next_params(trials, seconds) is not None


@dataclass(frozen=True)
class Exploration:
    store: TrialStore
    objective: Objective

    @property
    def search(self) -> SearchConfig:
        return self.objective.space.search

    def is_unfinished(self, trial: Trial) -> bool:
        return trial.status == "running"

    def next_params(self, trials: list[Trial], seconds: float) -> dict[str, Any] | None:
        if len(trials) >= self.search.trials or (trials and is_spent(self.search, seconds)):
            return None
        return self.objective.propose(trials)

    def name(self, trial: Trial) -> str:
        return f"trial-{trial.number}" if trial.number else "trial-0-base"

    def keeps_weights(self, trial: Trial, trials: list[Trial]) -> bool:
        return trial.number == 0 or trial in leaders(trials, self.search.leaders)


@dataclass(frozen=True)
class Repetition:
    """Each of `wanted` is run once, to its end."""

    store: TrialStore
    settings: SearchConfig
    wanted: Mapping[str, dict[str, Any]]  # Params, by the name of their MLflow run.
    keeps: Callable[[Trial], bool] = lambda trial: True

    @property
    def search(self) -> SearchConfig:
        return replace(self.settings, trials=len(self.wanted), minutes=None, early_stopping=False)

    def is_unfinished(self, trial: Trial) -> bool:
        """A failure may have been a lost node's, so each command tries once more."""
        return trial.status != "complete" and trial.params in self.wanted.values()

    def next_params(self, trials: list[Trial], seconds: float) -> dict[str, Any] | None:
        done = [trial.params for trial in trials]
        return next((params for params in self.wanted.values() if params not in done), None)

    def name(self, trial: Trial) -> str:
        return next(name for name, params in self.wanted.items() if params == trial.params)

    def keeps_weights(self, trial: Trial, trials: list[Trial]) -> bool:
        return self.keeps(trial)
