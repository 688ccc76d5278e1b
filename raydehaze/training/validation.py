"""Scores the averaged weights on whole validation images, and keeps the best."""

from collections.abc import Callable
from dataclasses import replace

from raydehaze.config.code import code_files
from raydehaze.config.fields import to_plain
from raydehaze.data import held_out
from raydehaze.data.mixture import streams_of
from raydehaze.evaluation.harm import unchanged
from raydehaze.evaluation.metrics import psnr
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import side_by_side
from raydehaze.inference.bundle import Bundle, read_bundle_manifest
from raydehaze.inference.dehazer import Dehazer
from raydehaze.networks import NETWORKS
from raydehaze.training.checkpoints import Checkpoints, Position
from raydehaze.training.clock import Clock
from raydehaze.training.job import Job, Report
from raydehaze.training.learner import Learner
from raydehaze.training.scores import as_metrics, summarise, with_metric

_PICTURES, _PICTURE_HEIGHT = 3, 300
_MOST_PHOTOS = 16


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

    def keep_best(self, position: Position, report: Report) -> Report:
        """The report, with what validation finds."""
        scores, by_pair, pictures = self._score()
        position.validated_step = position.step
        if self._recipe.improves(scores, position.best_scores):
            position.best_step, position.best_scores = position.step, scores
            if self._runtime.rank == 0:
                self._save(position)
        metrics = as_metrics(scores) | report.metrics
        return replace(report, metrics=metrics, pictures=pictures, by_pair=by_pair)

    def _score(self) -> tuple[dict[str, float], list[tuple[int, float]], list[Pixels]]:
        runtime, recipe, count = self._runtime, self._recipe, len(self._pairs)
        pictured = {index * count // _PICTURES for index in range(_PICTURES)}
        pairs, scores, pictures = [], [], []
        metric, device = self._job.metric, str(self._shipped.compute.device)
        for index in range(runtime.rank, count, runtime.world_size):
            images = self._read(self._pairs[index])
            image_scores, panels = recipe.assess(self._shipped, images)
            pairs.append((index, with_metric(image_scores, metric, panels[1], panels[-1], device)))
            if index in pictured:
                pictures.append((index, side_by_side(panels, _PICTURE_HEIGHT)))
        own = slice(runtime.rank, None, runtime.world_size)
        for read in self._clear[own]:
            scores.append({"unchanged": unchanged(self._shipped, self._read(read)["clear"])})
        for images in map(self._read, self._hazed[own]):
            output = self._shipped(images["hazy"])
            scores.append({"synthetic_psnr": psnr(output, images["clear"]) or 0})
        is_mixed = bool(self._job.data.photos) and self._dehazes
        found = summarise(self._in_order(pairs), runtime.gather(scores), metric, is_mixed)
        return *found, self._in_order(pictures)

    def _in_order[T](self, numbered: list[tuple[int, T]]) -> list[T]:
        """Of all ranks."""
        return [item for _, item in sorted(self._runtime.gather(numbered), key=lambda n: n[0])]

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


def _training_scenes(job: Job) -> list[int] | None:
    """With those of the model that it starts from."""
    earlier = read_bundle_manifest(job.start_from).get("scenes") if job.start_from else None
    streams = streams_of(job.data, job.config.data)
    own = {p.signature for each in streams for _, p in each.examples if p.signature is not None}
    return sorted(own.union(earlier or [])) or None
