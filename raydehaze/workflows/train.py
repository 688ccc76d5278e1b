"""`train`: prepare, train, validate, track and register."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raydehaze.inference.bundle import copy_bundle
from raydehaze.networks import NETWORKS
from raydehaze.networks.configs import load_config
from raydehaze.networks.spec import Stages
from raydehaze.progress import console
from raydehaze.results import Summary, Trained
from raydehaze.runs.publish import publish
from raydehaze.runs.record import RunRecord
from raydehaze.runs.stages import StageRunner
from raydehaze.runs.workspace import Workspace
from raydehaze.tracking.runs import TrackedRun
from raydehaze.training.job import Job

_LEAST_TIME_SHARE = 0.1  # For the last stage, however long the ones before it took.


def train(
    config: str, overrides: Mapping[str, Any] | None = None, *, trust_code: bool = False
) -> Trained:
    """Train a preset or YAML file. `overrides` maps dotted keys to values."""
    settings = load_config(config, overrides)
    fresh = f"{settings.network}-{time.strftime('%Y%m%d-%H%M')}-{secrets.token_hex(2)}"
    name = settings.run.name or fresh
    workspace = Workspace(settings, "runs", name, {}, trust_code=trust_code)
    stages = NETWORKS[settings.network].plan_stages(settings, workspace.storage, workspace.folder)
    summary: Summary | None = workspace.record.values.get("outcome")
    with workspace.open(needs_cluster=not summary) as (job, run):
        if summary:
            console.print(f"The run '{name}' is already complete.")
            summary = {**summary, "resumed_from": summary["steps"]}
        else:
            console.print(f"Training '{name}'. If it stops, resume with run.name={name}")
            summary = _run_stages(job, stages, run, workspace.record)
        return {
            **publish(job.folder / "model", settings.run.register, run, run.id),
            "run": name,
            **summary,
        }


def _run_stages(job: Job, stages: Stages | None, run: TrackedRun, record: RunRecord) -> Summary:
    runner = StageRunner(job.config, run)
    if stages:
        began = time.monotonic()
        job = stages.add_to(job, runner)
        if (budget := job.config.train.minutes) and "minutes" not in record.values:
            left = budget - (time.monotonic() - began) / 60
            record.update(minutes=max(left, _LEAST_TIME_SHARE * budget))
    outcome = runner.train(replace(job, minutes=record.values.get("minutes")))
    copy_bundle(outcome.best, job.folder / "model")
    run.log_metrics({f"best/{k}": value for k, value in outcome.metrics.items()}, outcome.best_step)
    run.flush()  # Until MLflow has it all, a rerun must take the curves from the checkpoint.
    summary = Summary(
        steps=outcome.steps,
        resumed_from=outcome.resumed_from,
        best_step=outcome.best_step,
        metrics=outcome.metrics,
    )
    record.update(outcome=summary)
    return summary
