"""What goes into the loop, and what comes out of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from raydehaze.config.schema import Config
from raydehaze.data.mixture import Mixture
from raydehaze.evaluation.catalogue import Metric
from raydehaze.imaging.files import Pixels
from raydehaze.storage.lease import Lease
from raydehaze.storage.location import Location


@dataclass(frozen=True)
class Job:
    config: Config
    data: Mixture
    folder: Location  # For checkpoints and the best weights.
    start_from: Location | None = None  # A bundle, for `train.init_from`.
    inputs: dict[str, Location] = field(default_factory=dict)  # Bundles that the recipe needs.
    provenance: dict[str, Any] = field(default_factory=dict)
    minutes: float | None = None  # What earlier stages have left of `train.minutes`.
    validations: int | None = None  # Exactly this many, evenly spread, as a search needs.
    validates_first: bool = False  # The first weights compete too, so training never does harm.
    metric: Metric | None = None  # What validation goes by, in place of its usual score.
    lease: Lease | None = None

    def require_lease(self) -> None:
        if self.lease:
            self.lease.require()


@dataclass(frozen=True)
class Report:
    step: int
    progress: float  # From 0 to 1.
    metrics: dict[str, float] = field(default_factory=dict)
    by_pair: list[tuple[int, float]] = field(default_factory=list)  # Validation's scene and score.
    pictures: list[Pixels] = field(default_factory=list)
    note: str = ""  # For the user.
    has_checkpoint: bool = False

    @property
    def validated(self) -> bool:
        return any(name.startswith("validation/") for name in self.metrics)


# Answering True stops the run a step later, with a checkpoint, or a search's trial at once.
Tracker = Callable[[Report], bool | None]


@dataclass(frozen=True)
class Outcome:
    steps: int
    resumed_from: int | None
    best: Location  # A bundle.
    best_step: int
    metrics: dict[str, float]  # The validation scores of the best weights.
    first_scores: dict[str, float]  # Before the first step, if the job asked for them.
