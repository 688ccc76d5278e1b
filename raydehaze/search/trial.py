"""What a search remembers of each trial."""

import itertools
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["running", "complete", "stopped", "failed"]


@dataclass
class Trial:
    number: int  # Trial 0 is the base config.
    params: dict[str, Any]
    status: Status = "running"
    curve: list[tuple[int, float]] = field(default_factory=list)  # Check and validation score.
    latency: float | None = None  # Seconds an image, in a search of the sampler.
    seconds: float = 0.0  # Spent on its own work.
    error: str | None = None
    run_id: str | None = None
    by_pair: list[tuple[int, float]] = field(default_factory=list)  # At its best check.
    steps: int = 0

    @property
    def score(self) -> float | None:
        return max((score for _, score in self.curve), default=None)


def ranked(trials: list[Trial]) -> list[Trial]:
    """Those that ran to their end, best first. A stopped trial has had less training."""
    complete = [trial for trial in trials if trial.status == "complete"]
    return sorted(complete, key=lambda trial: -(trial.score or 0))


def leaders(trials: list[Trial], most: int) -> list[Trial]:
    """The best of those that are ahead of the base config."""
    return list(itertools.takewhile(lambda trial: trial.number, ranked(trials)))[:most]


def pareto_front(trials: list[Trial]) -> list[Trial]:
    """The timed trials that no other beats in both latency and score, quickest first."""
    front: list[Trial] = []
    timed = [trial for trial in trials if trial.status == "complete" and trial.latency]
    for trial in sorted(timed, key=lambda trial: (trial.latency, -(trial.score or 0))):
        if not front or (trial.score or 0) > (front[-1].score or 0):
            front.append(trial)
    return front
