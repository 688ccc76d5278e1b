"""What a network's folder offers to the rest of the package."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from raydehaze.inference.model import Model
    from raydehaze.networks.recipe import Recipe
    from raydehaze.runs.stages import StageRunner
    from raydehaze.storage.location import Location
    from raydehaze.training.job import Job


class Stages(Protocol):
    """Work that comes before a network's training."""

    def add_to(self, job: Job, runner: StageRunner) -> Job:
        """Do the work, and give the job with its results."""


@dataclass(frozen=True)
class NetworkSpec:
    """Each part is named in the folder's file of that name.

    It is imported only when asked for, so that running a model needs nothing of its training.
    """

    package: str
    model: str
    recipe: str
    stages: str | None = None
    export: str | None = None
    dehazes: bool = True  # False for one that only prepares for it.

    def _part(self, part: str) -> Any:
        return getattr(importlib.import_module(f"{self.package}.{part}"), getattr(self, part))

    def model_class(self) -> type[Model]:
        return self._part("model")

    def recipe_class(self) -> type[Recipe]:
        return self._part("recipe")

    def plan_stages(
        self, config: Any, storage: Location, run: Location, searched: Collection[str] = ()
    ) -> Stages | None:
        """Those that the config needs, with any value of the keys `searched`."""
        return self._part("stages")(config, storage, run, searched) if self.stages else None

    def exporter(self) -> Callable[[Model, int, int | None, int], None] | None:
        """`(model, most pixels, steps, seed)` changes a model so that it can be traced."""
        return self._part("export") if self.export else None
