"""Runs one training job on the cluster, with a progress bar."""

from raydehaze.cluster.resources import plan_workers
from raydehaze.cluster.train import train_on_cluster
from raydehaze.progress import console, progress_bar
from raydehaze.tracking.runs import TrackedRun
from raydehaze.training.job import Job, Outcome, Report, Tracker

_SHOWN = {"loss": "loss/total", "PSNR": "validation/psnr", "error": "validation/error"}


def run_job(
    job: Job, run: TrackedRun, log: Tracker | None = None, label: str = "Training"
) -> Outcome:
    """Reports go to `log`, by default the run's own."""
    latest: dict[str, float] = {}

    def on_interrupt() -> None:
        run.mark("KILLED", {})  # First, because `ray job stop` allows only three seconds.
        console.print("Stopping after a checkpoint. Interrupt again to stop without one.")

    with progress_bar(label) as update:

        def track(report: Report) -> None:
            if report.note:
                console.print(report.note)
                return
            latest.update(report.metrics)
            notes = [f"{word} {latest[key]:.4g}" for word, key in _SHOWN.items() if key in latest]
            update(report.progress, ", ".join([f"step {report.step}", *notes]))
            (log or run.log)(report)

        return train_on_cluster(job, plan_workers(job.config), track, on_interrupt)
