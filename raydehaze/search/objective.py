"""What a search varies: a config that is trained, or the sampler of a trained model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from raydehaze.cluster.resources import Workers
from raydehaze.cluster.train import train_on_cluster
from raydehaze.cluster.tune import Work
from raydehaze.cluster.worker import fit_alone, run_here
from raydehaze.config.fields import flatten, to_plain
from raydehaze.config.files import nest, overlay
from raydehaze.config.schema import Config
from raydehaze.config.space import Space, dimensions, walk_space
from raydehaze.errors import UserError
from raydehaze.inference.bundle import Bundle, hash_weights
from raydehaze.loading import load_bundle
from raydehaze.networks.configs import build_config, load_config
from raydehaze.networks.harmo.recipe import HarmoConfig
from raydehaze.networks.harmo.stages import DepthPipeline
from raydehaze.search import study
from raydehaze.search.sampler_trial import try_sampler, with_sampler
from raydehaze.search.trial import Trial
from raydehaze.storage.location import Location
from raydehaze.training.checkpoints import Checkpoints
from raydehaze.training.job import Job

_UNLESS_ASKED = {"run.name": None, "run.register": None, "cluster.workers": 1}
_FIXED_BY_TRAINING = ("model.", "diffusion.", "depth.", "data.working_size")
_SCORES = "scores.json"
_OF_THE_DATA = ("data.uri", "data.weights", "data.photos")
_OF_THE_MIX = ("haze.", "data.synthetic_share", "data.clear_share", "data.sky_share")
_OF_ONE_RUN = ("run.", "cluster.", "train.init_from")


def objective_of(space: Space) -> "Objective":
    if space.search.model:
        return SamplerObjective(space, load_bundle(space.search.model))
    return Objective(space, load_config(str(space.base), _UNLESS_ASKED | space.settings))


class Objective:
    """Each trial trains the base config with its params."""

    is_timed = False

    def __init__(self, space: Space, base: Config) -> None:
        self.space, self.base = space, base
        self.values = flatten(to_plain(base))
        self.dimensions = dimensions(space, type(base))

    def fixed(self) -> dict[str, Any]:
        """What a rerun may not change, besides the base config."""
        search = self.space.search
        fixed: dict[str, Any] = {f"the range of {each.key}": repr(each) for each in self.dimensions}
        fixed |= {"the searched keys": list(self.space.ranges), "search.checks": search.checks}
        return fixed | {"search.model": None}

    def base_params(self) -> dict[str, Any]:
        chosen = walk_space(self.dimensions, self.values, lambda each: self.values[each.key])
        return {key: self.values[key] for key in chosen}

    def propose(self, trials: list[Trial]) -> dict[str, Any] | None:
        """The params to try after these trials."""
        if not trials:
            return self.base_params()
        seed = self.space.search.seed
        return study.propose(self.dimensions, self.values, trials, seed, self.config, self.is_timed)

    def config(self, params: Mapping[str, Any]) -> Config:
        return build_config(nest(self.values | dict(params)))

    def depth(self, storage: Location, folder: Location) -> DepthPipeline | None:
        """The depth stages, if any trial may use them."""
        config = self.config({"model.depth": True} if "model.depth" in self.space.ranges else {})
        return DepthPipeline.needed_by(config, storage, folder)

    def with_inputs(self, job: Job) -> Job:
        return job

    def work(self, job: Job, workers: Workers) -> Work:
        job = replace(job, validations=self.space.search.checks)
        if workers.count == 1:
            return partial(run_here, partial(fit_alone, job), workers)
        return partial(train_on_cluster, job, workers)

    def result(self, params: Mapping[str, Any], folder: Location) -> Bundle:
        """The model of the trial with these params and this folder."""
        return Bundle.load(Checkpoints(folder).best_so_far())


class SamplerObjective(Objective):
    """Each trial scores and times one trained model with another sampler."""

    is_timed = True

    def __init__(self, space: Space, trained: Bundle) -> None:
        if trained.network != "harmo":
            raise UserError(f"{space.search.model} is not a diffusion model: it has no sampler.")
        if changed := [key for key in space.settings if key.startswith(_FIXED_BY_TRAINING)]:
            raise UserError(f"{changed[0]} is fixed by the trained model in search.model.")
        stored = flatten(trained.config)
        has_own_data = any(key in space.settings for key in _OF_THE_DATA)
        dropped = _OF_ONE_RUN + (_OF_THE_DATA + _OF_THE_MIX) * has_own_data
        kept = {key: stored[key] for key in stored if not key.startswith(dropped)}
        settings = _UNLESS_ASKED | space.settings | {"cluster.workers": 1}
        # Rivals would skew the timings.
        search = replace(space.search, concurrency=space.search.concurrency or 1)
        super().__init__(replace(space, search=search), build_config(nest(overlay(kept, settings))))
        self._trained = trained

    def fixed(self) -> dict[str, Any]:
        return super().fixed() | {"search.model": hash_weights(self._trained.model)}

    def depth(self, storage: Location, folder: Location) -> None:
        return None

    def with_inputs(self, job: Job) -> Job:
        self._trained.save(model := job.folder / "searched")
        return replace(job, inputs={"model": model})

    def work(self, job: Job, workers: Workers) -> Work:
        config = cast(HarmoConfig, job.config)
        work = partial(
            try_sampler,
            job.inputs["model"],
            config.sampler,
            job.data,
            config.train,
            job.folder / _SCORES,
        )
        return partial(run_here, work, workers)

    def result(self, params: Mapping[str, Any], folder: Location) -> Bundle:
        trained, sampler = self._trained, cast(HarmoConfig, self.config(params)).sampler
        config = trained.config | {"sampler": to_plain(sampler)}
        provenance = {k: v for k, v in trained.provenance.items() if k != "validation"}
        if (folder / _SCORES).is_file():  # A trial from an earlier release has none.
            provenance["validation"] = (folder / _SCORES).read_json()
        return replace(with_sampler(trained, sampler), config=config, provenance=provenance)
