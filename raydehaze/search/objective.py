"""What a search varies: a config that is trained, or the sampler of a trained model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raydehaze.cluster.resources import Workers
from raydehaze.cluster.train import train_on_cluster
from raydehaze.cluster.worker import fit_alone, take_process
from raydehaze.config.code import targets_in
from raydehaze.config.fields import flatten, to_plain
from raydehaze.config.files import nest, overlay
from raydehaze.config.schema import Config
from raydehaze.config.space import Dimension, Space, dimensions, walk_space
from raydehaze.errors import UserError
from raydehaze.evaluation.catalogue import Metric, metric_named
from raydehaze.inference.bundle import Bundle, hash_weights
from raydehaze.loading import load_bundle
from raydehaze.networks import NETWORKS
from raydehaze.networks.configs import build_config, load_config
from raydehaze.networks.spec import Stages
from raydehaze.search import study
from raydehaze.search.sampler_trial import sampler_of, try_sampler, with_sampler
from raydehaze.search.store import TrialStore
from raydehaze.search.trial import Trial
from raydehaze.storage.location import Location
from raydehaze.training.checkpoints import Checkpoints
from raydehaze.training.job import Job, Tracker

_UNLESS_ASKED = {"run.name": None, "run.register": None, "cluster.workers": 1}
_OPEN_AFTER_TRAINING = (*Config.__dataclass_fields__, "sampler", "loss")
_SCORES = "scores.json"
_OF_THE_DATA = ("data.uri", "data.weights", "data.photos")
_OF_THE_MIX = ("haze.", "data.synthetic_share", "data.clear_share", "data.sky_share")
_OF_ONE_RUN = ("run.", "cluster.", "train.init_from", "loss.extra.")


def objective_of(space: Space, trust_code: bool = False) -> "Objective":
    if space.search.model:
        return SamplerObjective(space, load_bundle(space.search.model, trust_code))
    return Objective(space, load_config(str(space.base), _UNLESS_ASKED | space.settings))


def _like(dimension: Dimension, base: object) -> Dimension:
    """A user's own argument has no declared type, so 0 to 1 is fractional if its base value is."""
    if isinstance(base, float) and not dimension.choices:
        return replace(dimension, low=float(dimension.low), high=float(dimension.high))
    return dimension


class Trainer:
    """Each trial trains the base config with its params."""

    def __init__(
        self, base: Config, checks: int | None = None, metric: Metric | None = None
    ) -> None:
        self.base, self._checks, self.metric = base, checks, metric
        self.values = flatten(to_plain(base)) | targets_in(base)  # The code is read only once.
        self.sign = metric.sign if metric else 1  # Turns a trial's score into the metric's value.

    def config(self, params: Mapping[str, Any]) -> Config:
        return build_config(nest(self.values | dict(params)))

    def run_trial(
        self,
        job: Job,
        store: TrialStore,
        workers: Workers,
        number: int,
        run_id: str,
        params: Mapping[str, Any],
        track: Tracker,
    ) -> None:
        """In the trial's own process. `job` is that of all the trials."""
        own = replace(job, config=self.config(params), folder=store.folder(number))
        own = replace(own, provenance=job.provenance | {"run_id": run_id})
        self._score(replace(own, validations=self._checks, metric=self.metric), workers, track)

    def _score(self, job: Job, workers: Workers, track: Tracker) -> None:
        if workers.count == 1:
            fit_alone(job, take_process(workers), track)
        else:
            train_on_cluster(job, workers, track)


class Objective(Trainer):
    """The trials' params come from a space."""

    is_timed = False

    def __init__(self, space: Space, base: Config) -> None:
        named = space.search.metric
        super().__init__(base, space.search.checks, metric_named(named) if named else None)
        self.space = space
        self.dimensions = [
            _like(each, self.values.get(each.key)) for each in dimensions(space, type(base))
        ]

    def fixed(self) -> dict[str, Any]:
        """What a rerun may not change, besides the base config."""
        search = self.space.search
        fixed: dict[str, Any] = {f"the range of {each.key}": repr(each) for each in self.dimensions}
        fixed |= {"the searched keys": list(self.space.ranges), "search.checks": search.checks}
        return fixed | {"search.model": None, "search.metric": self.metric and self.metric.identity}

    def base_params(self) -> dict[str, Any]:
        chosen = walk_space(self.dimensions, self.values, lambda each: self.values.get(each.key))
        return {key: self.values[key] for key in chosen if key in self.values}

    def propose(self, trials: list[Trial]) -> dict[str, Any] | None:
        """The params to try after these trials."""
        if not trials:
            return self.base_params()
        seed = self.space.search.seed
        return study.propose(self.dimensions, self.values, trials, seed, self.config, self.is_timed)

    def stages(self, storage: Location, folder: Location) -> Stages | None:
        """What any of the trials needs to be done first."""
        spec = NETWORKS[self.base.network]
        return spec.plan_stages(self.base, storage, folder, self.space.ranges)

    def with_inputs(self, job: Job) -> Job:
        return job

    def result(self, params: Mapping[str, Any], folder: Location) -> Bundle | None:
        """The model of the trial with these params and this folder, if its weights were kept."""
        best = Checkpoints(folder).best_at_end()
        return Bundle.load(best, trust_code=True) if best else None


class SamplerObjective(Objective):
    """Each trial scores and times one trained model with another sampler."""

    is_timed = True

    def __init__(self, space: Space, trained: Bundle) -> None:
        if trained.model.default_steps is None:
            raise UserError(f"{space.search.model} is not a diffusion model: it has no sampler.")
        fixed = trained.config.keys() - _OPEN_AFTER_TRAINING | {"data.working_size"}
        if changed := [key for key in space.settings if fixed & {key, key.partition(".")[0]}]:
            raise UserError(f"{changed[0]} is fixed by the trained model in search.model.")
        stored = flatten(trained.config)
        has_own_data = any(key in space.settings for key in _OF_THE_DATA)
        dropped = _OF_ONE_RUN + (_OF_THE_DATA + _OF_THE_MIX) * has_own_data
        kept = {key: stored[key] for key in stored if not key.startswith(dropped)}
        settings = _UNLESS_ASKED | space.settings | {"cluster.workers": 1}
        # Rivals would skew the timings.
        search = replace(space.search, concurrency=space.search.concurrency or 1)
        super().__init__(replace(space, search=search), build_config(nest(overlay(kept, settings))))
        if own := targets_in(self.base):  # A bundle's config must not bring in code to be run.
            raise UserError(f"A search of the sampler trains nothing, so it takes no {min(own)}.")
        self._trained = trained

    def fixed(self) -> dict[str, Any]:
        return super().fixed() | {"search.model": hash_weights(self._trained.model)}

    def stages(self, storage: Location, folder: Location) -> None:
        return None

    def with_inputs(self, job: Job) -> Job:
        self._trained.save(model := job.folder / "searched")
        return replace(job, inputs={"model": model})

    def _score(self, job: Job, workers: Workers, track: Tracker) -> None:
        noise = (job.config.train.seed - self.base.train.seed) % 2**32  # Only a rerun's is not 0.
        try_sampler(job, take_process(workers), noise, job.folder / _SCORES, track)

    def result(self, params: Mapping[str, Any], folder: Location) -> Bundle:
        trained, sampler = self._trained, sampler_of(self.config(params))
        config = trained.config | {"sampler": to_plain(sampler)}
        provenance = {k: v for k, v in trained.provenance.items() if k != "validation"}
        if (folder / _SCORES).is_file():  # A trial from an earlier release has none.
            provenance["validation"] = (folder / _SCORES).read_json()
        return replace(with_sampler(trained, sampler), config=config, provenance=provenance)
