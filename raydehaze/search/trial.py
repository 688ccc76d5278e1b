"""What a search remembers of each trial."""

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

    @property
    def score(self) -> float | None:
        return max((score for _, score in self.curve), default=None)


def best_trial(trials: list[Trial]) -> Trial | None:
    """Among those that ran to their end: a stopped trial's score is from a shorter training."""
    complete = [trial for trial in trials if trial.status == "complete"]
    return max(complete, key=lambda trial: trial.score or 0, default=None)


def pareto_front(trials: list[Trial]) -> list[Trial]:
    """The timed trials that no other beats in both latency and score, quickest first."""
    front: list[Trial] = []
    timed = [trial for trial in trials if trial.status == "complete" and trial.latency]
    for trial in sorted(timed, key=lambda trial: (trial.latency, -(trial.score or 0))):
        if not front or (trial.score or 0) > (front[-1].score or 0):
            front.append(trial)
    return front
