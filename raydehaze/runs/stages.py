"""Runs the stages of one run on the cluster, with their progress and their curves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from raydehaze.cluster.resources import plan_workers
from raydehaze.cluster.tasks import run_tasks
from raydehaze.cluster.train import train_on_cluster
from raydehaze.config.schema import Config
from raydehaze.imaging.files import Pixels
from raydehaze.progress import console, progress_bar, with_progress
from raydehaze.tracking.runs import TrackedRun
from raydehaze.training.job import Job, Outcome, Report

_SHOWN = {
    "loss/total": "loss {:.4g}",
    "validation/psnr": "PSNR {:.4g}",
    "validation/error": "error {:.4g}",
    "samples_per_second": "{:.1f} samples/s",
}


@dataclass(frozen=True)
class StageRunner:
    config: Config
    run: TrackedRun

    def train(
        self,
        job: Job,
        label: str = "Training",
        prefix: str = "",
        pictures: dict[int, list[Pixels]] | None = None,
    ) -> Outcome:
        """Its metrics are logged under `prefix`. `pictures` gets each validation's, by step."""
        latest: dict[str, float] = {}

        def on_interrupt() -> None:
            self.run.mark("KILLED", {})  # First, because `ray job stop` allows only three seconds.
            console.print("Stopping after a checkpoint. Interrupt again to stop without one.")

        def track(report: Report) -> None:
            if report.note:
                console.print(report.note)
                return
            if report.pictures and pictures is not None:
                pictures[report.step] = report.pictures
            latest.update(report.metrics)
            notes = [form.format(latest[key]) for key, form in _SHOWN.items() if key in latest]
            notes = [f"step {report.step}", *notes, *["checkpoint"] * report.has_checkpoint]
            update(report.progress, ", ".join(notes), report.has_checkpoint)
            self.run.log(report, prefix=prefix)

        with progress_bar(label) as update:
            return train_on_cluster(job, plan_workers(job.config), track, on_interrupt)

    def device(self) -> str:
        """The kind that the run's workers have."""
        return plan_workers(self.config).device

    def map[T, R](
        self, label: str, work: Callable[[T], R], tasks: Sequence[T], device: str
    ) -> Iterator[R]:
        return with_progress(label, run_tasks(label, work, tasks, device == "cuda"), len(tasks))

    def log(self, prefix: str, metrics: dict[str, float], pictures: list[Pixels]) -> None:
        self.run.log(Report(0, 1, metrics, pictures=pictures), prefix=prefix)
