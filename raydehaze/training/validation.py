"""Scores the averaged weights on whole validation images, and keeps the best."""

from collections.abc import Callable

from raydehaze.config.code import code_files
from raydehaze.config.fields import to_plain
from raydehaze.data import held_out
from raydehaze.data.mixture import streams_of
from raydehaze.evaluation.harm import unchanged
from raydehaze.evaluation.metrics import mean_scores, psnr
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import side_by_side
from raydehaze.inference.bundle import Bundle, read_bundle_manifest
from raydehaze.inference.dehazer import Dehazer
from raydehaze.networks import NETWORKS
from raydehaze.training.checkpoints import Checkpoints, Position
from raydehaze.training.clock import Clock
from raydehaze.training.job import Job
from raydehaze.training.learner import Learner

_PICTURES, _PICTURE_HEIGHT = 3, 300
_MOST_PHOTOS = 16
_SYNTHETIC_WEIGHT, _UNCHANGED_WEIGHT = 0.3, 0.05
_Findings = tuple[dict[str, float], list[Pixels]]


class Validator:
    """All ranks call it together. Each pair is scored exactly once, however many they are."""

    def __init__(self, job: Job, learner: Learner, checkpoints: Checkpoints, clock: Clock) -> None:
        self._job, self._checkpoints, self._clock = job, checkpoints, clock
        self._recipe, self._runtime = learner.recipe, learner.runtime
        model = learner.recipe.assemble(learner.ema)
        self._shipped = Dehazer(model, job.config.data.working_size, learner.compute)
        data, most = job.data, job.config.train.validation_images
        self._pairs = held_out.validation_pairs(data, most, learner.recipe.columns)
        self._dehazes = NETWORKS[job.config.network].dehazes
        few = min(most, _MOST_PHOTOS) * self._dehazes
        self._clear = held_out.clear_photos(data, few)
        self._hazed = held_out.hazed_photos(data, few) if data.pairs and data.photos else []
        self._scenes = _training_scenes(job)

    def keep_best(self, position: Position) -> _Findings:
        scores, pictures = self._score()
        position.validated_step = position.step
        if self._recipe.improves(scores, position.best_scores):
            position.best_step, position.best_scores = position.step, scores
            if self._runtime.rank == 0:
                self._save(position)
        return as_metrics(scores), pictures

    def _score(self) -> _Findings:
        runtime, recipe, count = self._runtime, self._recipe, len(self._pairs)
        pictured = {index * count // _PICTURES for index in range(_PICTURES)}
        scores, pictures = [], []
        for index in range(runtime.rank, count, runtime.world_size):
            images = self._read(self._pairs[index])
            image_scores, panels = recipe.assess(self._shipped, images)
            scores.append(image_scores)
            if index in pictured:
                pictures.append((index, side_by_side(panels, _PICTURE_HEIGHT)))
        own = slice(runtime.rank, None, runtime.world_size)
        for read in self._clear[own]:
            scores.append({"unchanged": unchanged(self._shipped, self._read(read)["clear"])})
        for images in map(self._read, self._hazed[own]):
            output = self._shipped(images["hazy"])
            scores.append({"synthetic_psnr": psnr(output, images["clear"]) or 0})
        means = mean_scores(runtime.gather(scores))
        if self._job.data.photos and self._dehazes:
            means["score"] = _balanced(means)
        ordered = sorted(runtime.gather(pictures), key=lambda numbered: numbered[0])
        return means, [picture for _, picture in ordered]

    def _read(self, read: Callable[[], dict[str, Pixels]]) -> dict[str, Pixels]:
        with self._clock.waiting_for_data():
            return read()

    def _save(self, position: Position) -> None:
        config, shipped = self._job.config, self._shipped
        reached = {"step": position.step, "validation": position.best_scores}
        provenance = self._job.provenance | reached
        bundle = Bundle(
            config.network,
            shipped.model,
            shipped.working_size,
            to_plain(config),
            provenance,
            self._scenes,
            code_files(config),
        )
        self._checkpoints.keep_best(position.step, bundle)


def _balanced(scores: dict[str, float]) -> float:
    """PSNR on the pairs alone would favour a model that harms all other photos."""
    synthetic = scores.get("synthetic_psnr", scores["psnr"])
    others = _SYNTHETIC_WEIGHT * synthetic + _UNCHANGED_WEIGHT * scores["unchanged"]
    return others + (1 - _SYNTHETIC_WEIGHT - _UNCHANGED_WEIGHT) * scores["psnr"]


def _training_scenes(job: Job) -> list[int] | None:
    """With those of the model that it starts from."""
    earlier = read_bundle_manifest(job.start_from).get("scenes") if job.start_from else None
    streams = streams_of(job.data, job.config.data)
    own = {p.signature for each in streams for _, p in each.examples if p.signature is not None}
    return sorted(own.union(earlier or [])) or None


def as_metrics(scores: dict[str, float]) -> dict[str, float]:
    return {f"validation/{name}": value for name, value in scores.items()}
