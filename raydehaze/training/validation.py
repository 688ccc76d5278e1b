"""Scores the averaged weights on whole validation images, and keeps the best."""

from raydehaze.config.fields import to_plain
from raydehaze.data.dataset import Dataset, Pair, open_dataset
from raydehaze.evaluation.metrics import mean_scores
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import side_by_side
from raydehaze.inference.bundle import Bundle, read_bundle_manifest
from raydehaze.inference.dehazer import Dehazer
from raydehaze.training.checkpoints import Checkpoints, Position
from raydehaze.training.job import Job
from raydehaze.training.learner import Learner

_PICTURES, _PICTURE_HEIGHT = 3, 300
_Findings = tuple[dict[str, float], list[Pixels]]


class Validator:
    """All ranks call it together. Each pair is scored exactly once, however many they are."""

    def __init__(self, job: Job, learner: Learner, checkpoints: Checkpoints) -> None:
        self._job, self._checkpoints = job, checkpoints
        self._recipe, self._runtime = learner.recipe, learner.runtime
        model = learner.recipe.assemble(learner.average)
        self._shipped = Dehazer(model, job.config.data.working_size, learner.compute)
        self._dataset = open_dataset(job.dataset)
        self._pairs = validation_pairs(self._dataset, job.config.train.validation_images)
        self._scenes = _training_scenes(job, self._dataset)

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
            images = self._dataset.read(self._pairs[index], recipe.columns)
            image_scores, panels = recipe.assess(self._shipped, images)
            scores.append(image_scores)
            if index in pictured:
                pictures.append((index, side_by_side(panels, _PICTURE_HEIGHT)))
        ordered = sorted(runtime.gather(pictures), key=lambda numbered: numbered[0])
        return mean_scores(runtime.gather(scores)), [picture for _, picture in ordered]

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
        )
        self._checkpoints.keep_best(position.step, bundle)


def _training_scenes(job: Job, dataset: Dataset) -> list[int] | None:
    """With those of the model that it starts from."""
    earlier = read_bundle_manifest(job.start_from).get("scenes") if job.start_from else None
    own = {pair.signature for pair in dataset.splits["train"] if pair.signature is not None}
    return sorted(own.union(earlier or [])) or None


def as_metrics(scores: dict[str, float]) -> dict[str, float]:
    return {f"validation/{name}": value for name, value in scores.items()}


def validation_pairs(dataset: Dataset, most: int) -> list[Pair]:
    """An even spread over the split, so that the cap does not keep only the first scenes."""
    pairs = dataset.splits["validation"]
    count = min(most, len(pairs))
    return [pairs[index * len(pairs) // count] for index in range(count)]
