"""Runs one training job on the cluster, with a progress bar."""

from raydehaze.cluster.resources import plan_workers
from raydehaze.cluster.trainer import train_on_cluster
from raydehaze.training.job import Job, Outcome, Report, Tracker
from raydehaze.workflows.progress import progress_bar

_SHOWN = {"loss": "loss/total", "PSNR": "validation/psnr", "error": "validation/error"}


def run_job(job: Job, log: Tracker, label: str = "Training") -> Outcome:
    latest: dict[str, float] = {}
    with progress_bar(label) as update:

        def track(report: Report) -> None:
            latest.update(report.metrics)
            notes = [f"{word} {latest[key]:.4g}" for word, key in _SHOWN.items() if key in latest]
            update(report.progress, ", ".join([f"step {report.step}", *notes]))
            log(report)

        return train_on_cluster(job, plan_workers(job.config), track)
