"""The depth stages: label with a teacher, fine-tune the estimator, label the hazy images with it.

Each result is stored under a key of all that it depends on, and is reused while that holds.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from raydehaze.config.identity import identity
from raydehaze.data import depth_maps
from raydehaze.data.dataset import DatasetRef, read_dataset_manifest
from raydehaze.data.mixture import Mixture
from raydehaze.errors import UserError, abridge
from raydehaze.imaging.files import Pixels, decode, encode
from raydehaze.inference.bundle import Bundle, copy_bundle, hash_weights
from raydehaze.networks.depth.model import DepthEstimator, load_pretrained
from raydehaze.networks.depth.recipe import estimator_config
from raydehaze.networks.depth.teachers import Estimate, GivenMap, PairFit
from raydehaze.networks.harmo.recipe import HarmoConfig
from raydehaze.progress import console
from raydehaze.storage.location import Location, digest
from raydehaze.storage.manifest import stored_kind
from raydehaze.storage.receipts import Receipts

if TYPE_CHECKING:
    from raydehaze.runs.stages import StageRunner
    from raydehaze.training.job import Job


def depth_stages(
    config: HarmoConfig, storage: Location, run_folder: Location, searched: Collection[str] = ()
) -> DepthPipeline | None:
    """Loads any pretrained teacher now, so that a missing one is refused early."""
    if not (config.model.depth or "model.depth" in searched):
        return None
    depth, estimator, teacher = config.depth, run_folder / "estimator", None
    if depth.teacher == "maps" and not config.data.uris:
        raise UserError("depth.teacher=maps needs pairs with depth maps in data.uri.")
    if depth.teacher == "transformers" and not stored_kind(estimator):
        teacher = load_pretrained(depth.model, depth.teacher_size, depth.inverse)
    return DepthPipeline(config, storage / "depth", estimator, teacher)


@dataclass(frozen=True)
class DepthPipeline:
    config: HarmoConfig
    shared: Location
    estimator: Location  # The run's own copy, so that it resumes with the depth it began with.
    teacher: DepthEstimator | None

    def add_to(self, job: Job, runner: StageRunner) -> Job:
        """The job with its estimator and that estimator's maps."""
        if not stored_kind(self.estimator):
            copy_bundle(self._fine_tuned(job, runner), self.estimator)
        weights = hash_weights(Bundle.load(self.estimator).model)
        precision = self.config.train.precision
        estimate = Estimate(self.estimator, weights, "hazy", runner.device(), precision)
        pairs = tuple(
            self._label(runner, d, {"estimator": weights}, estimate) for d in job.data.pairs
        )
        data = replace(job.data, pairs=pairs)
        return replace(job, data=data, inputs={"estimator": self.estimator})

    def _fine_tuned(self, job: Job, runner: StageRunner) -> Location:
        config = estimator_config(self.config, self.config.depth, self.teacher)
        start = self._stored_teacher()
        if self.teacher and not job.data.pairs:  # There is nothing to fine-tune it on.
            self.teacher.architecture = config.model
            Bundle("depth", self.teacher, config.model.size).save(
                as_it_is := job.folder / "teacher"
            )
            return as_it_is
        photos = job.data.photos if any(config.data.shares) else None
        labelled = Mixture(
            tuple(self._teach(runner, each, start) for each in job.data.pairs), photos
        )
        maps = [each.layers[0][1].name for each in labelled.pairs]
        key = digest([maps, identity(config), photos and photos.fingerprint])
        folder, receipts = self.shared / f"estimator-{key}", Receipts(self.shared / "receipts")
        if (summary := receipts.find(key)) and stored_kind(folder):
            console.print("Reusing the depth estimator.")
        else:
            scratch = job.folder / folder.name
            stage = replace(job, config=config, data=labelled, folder=scratch, start_from=start)
            summary = _train_estimator(replace(stage, validates_first=True), runner, folder)
            receipts.add({key: summary})
            scratch.delete()
        pictures = [decode((folder / name).read(), name) for name in summary["pictures"]]
        runner.log("depth/result/", summary["metrics"], pictures)
        return folder

    def _stored_teacher(self) -> Location | None:
        """As a bundle, so that workers need no way to the Hub."""
        if not self.teacher:
            return None
        if not stored_kind(folder := self.shared / f"teacher-{hash_weights(self.teacher)}"):
            Bundle("depth", self.teacher).save(folder)
        return folder

    def _teach(
        self, runner: StageRunner, dataset: DatasetRef, teacher: Location | None = None
    ) -> DatasetRef:
        """The dataset with the teacher's maps."""
        depth = self.config.depth
        if teacher:
            weights = teacher.name.removeprefix("teacher-")
            precision = self.config.train.precision
            estimate = Estimate(teacher, weights, "clear", runner.device(), precision)
            return self._label(runner, dataset, {"teacher": weights}, estimate)
        if depth.teacher == "pair":
            return self._label(runner, dataset, {"pair": depth.size}, PairFit(depth.size))
        if lacking := [pair.hazy for pair in depth_maps.labelled_pairs(dataset) if not pair.depth]:
            raise UserError(
                f"depth.teacher=maps finds no depth map it can read for {abridge(lacking, 3)}. "
                "Prepare a folder 'depth' beside the clear images, or use depth.teacher=pair."
            )
        maps = [read_dataset_manifest(dataset.folder)["maps_fingerprint"], bool(depth.inverse)]
        return self._label(runner, dataset, {"maps": maps}, GivenMap(bool(depth.inverse)))

    def _label(
        self,
        runner: StageRunner,
        dataset: DatasetRef,
        producer: dict[str, Any],
        labeller: depth_maps.Labeller,
    ) -> DatasetRef:
        folder = depth_maps.layer_folder(self.shared, dataset, producer)
        if not depth_maps.is_complete(folder):
            tasks = list(depth_maps.plan_layer(dataset, folder, labeller))
            device = labeller.device if isinstance(labeller, Estimate) else "cpu"
            done = runner.map("Labelling depth", depth_maps.run_layer_task, tasks, device)
            depth_maps.finish_layer(dataset, folder, producer, done)
        return replace(dataset, layers=(("depth", folder),))


def _train_estimator(job: Job, runner: StageRunner, folder: Location) -> dict[str, Any]:
    shown: dict[int, list[Pixels]] = {}
    outcome = runner.train(job, "Training depth", "depth/", shown)
    pictures = shown.get(outcome.best_step, [])
    copy_bundle(outcome.best, folder)
    names = [f"picture-{number}.png" for number in range(len(pictures))]
    for name, picture in zip(names, pictures, strict=True):
        (folder / name).write(encode(picture, name))
    metrics = {"error_before": outcome.first_scores["error"], "error": outcome.metrics["error"]}
    return {"metrics": metrics, "pictures": names}
