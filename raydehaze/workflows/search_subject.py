"""What a search varies: a config that is trained, or the sampler of a trained model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from raydehaze.cluster import study
from raydehaze.cluster.resources import Workers
from raydehaze.cluster.trainer import train_on_cluster
from raydehaze.cluster.tuner import Work
from raydehaze.cluster.worker import fit_alone, run_here
from raydehaze.config.fields import flatten, to_plain
from raydehaze.config.files import nest, overlay
from raydehaze.config.schema import Config
from raydehaze.config.space import Space, dimensions, walk_space
from raydehaze.errors import UserError
from raydehaze.inference.bundle import Bundle, hash_weights
from raydehaze.recipes import build_config, load_config
from raydehaze.recipes.diffusion import HarmoConfig
from raydehaze.storage import Location
from raydehaze.training.checkpoints import Checkpoints
from raydehaze.training.job import Job
from raydehaze.training.sampler_trial import try_sampler, with_sampler
from raydehaze.training.trial import Trial
from raydehaze.workflows.models import load_bundle

_UNLESS_ASKED = {"run.name": None, "run.register": None, "cluster.workers": 1}
_FIXED_BY_TRAINING = ("model.", "diffusion.", "depth.", "data.working_size")
_OF_ONE_RUN = ("run.", "cluster.", "train.init_from")


class Subject:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.trained: Bundle | None = None
        settings = _UNLESS_ASKED | space.settings
        if space.search.model:
            self.trained = load_bundle(space.search.model)
            if self.trained.network != "harmo":
                raise UserError(
                    f"{space.search.model} is not a diffusion model: it has no sampler."
                )
            if changed := [key for key in settings if key.startswith(_FIXED_BY_TRAINING)]:
                raise UserError(f"{changed[0]} is fixed by the trained model in search.model.")
            stored = flatten(self.trained.config)
            kept = {key: stored[key] for key in stored if not key.startswith(_OF_ONE_RUN)}
            self.base = build_config(nest(overlay(kept, settings | {"cluster.workers": 1})))
        else:
            self.base = load_config(str(space.base), settings)
        self.values = flatten(to_plain(self.base))
        self.dimensions = dimensions(space, type(self.base))

    def fixed(self) -> dict[str, Any]:
        """What a rerun may not change, besides the base config."""
        search = self.space.search
        fixed: dict[str, Any] = {f"the range of {each.key}": repr(each) for each in self.dimensions}
        fixed |= {"the searched keys": list(self.space.ranges), "search.checks": search.checks}
        return fixed | {"search.model": self.trained and hash_weights(self.trained.model)}

    def base_params(self) -> dict[str, Any]:
        chosen = walk_space(self.dimensions, self.values, lambda each: self.values[each.key])
        return {key: self.values[key] for key in chosen}

    def propose(self, trials: list[Trial]) -> dict[str, Any] | None:
        """The params to try after these trials."""
        if not trials:
            return self.base_params()
        seed, timed = self.space.search.seed, bool(self.trained)
        return study.propose(self.dimensions, self.values, trials, seed, self.config, timed)

    def config(self, params: Mapping[str, Any]) -> Config:
        return build_config(nest(self.values | dict(params)))

    def depth_config(self) -> Config:
        """The base, with depth switched on if any trial may use it."""
        return self.config({"model.depth": True} if "model.depth" in self.space.ranges else {})

    def work(self, job: Job, workers: Workers) -> Work:
        if isinstance(config := job.config, HarmoConfig) and self.trained:
            work = partial(
                try_sampler, job.inputs["model"], config.sampler, job.dataset, config.train
            )
            return partial(run_here, work, workers)
        job = replace(job, validations=self.space.search.checks)
        if workers.count == 1:
            return partial(run_here, partial(fit_alone, job), workers)
        return partial(train_on_cluster, job, workers)

    def result(self, params: Mapping[str, Any], folder: Location) -> Bundle:
        """The model of the trial with these params and this folder."""
        if isinstance(config := self.config(params), HarmoConfig) and self.trained:
            trained_as = self.trained.config | {"sampler": to_plain(config.sampler)}
            provenance = {k: v for k, v in self.trained.provenance.items() if k != "validation"}
            return replace(
                with_sampler(self.trained, config.sampler), config=trained_as, provenance=provenance
            )
        return Bundle.load(Checkpoints(folder).best_so_far())
