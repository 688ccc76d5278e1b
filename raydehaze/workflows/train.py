"""`train`: prepare, train, validate, track and register."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raydehaze.inference.bundle import copy_bundle
from raydehaze.networks.configs import load_config
from raydehaze.networks.harmo.stages import DepthPipeline
from raydehaze.progress import console
from raydehaze.runs.identity import RunRecord
from raydehaze.runs.stages import run_job
from raydehaze.runs.verdict import judge_result
from raydehaze.runs.workspace import Workspace
from raydehaze.tracking.registry import register
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import ui_command
from raydehaze.training.job import Job

_LEAST_TIME_SHARE = 0.1  # For the last stage, however long the ones before it took.


def train(config: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Train a preset or YAML file. `overrides` maps dotted keys to values."""
    settings = load_config(config, overrides)
    fresh = f"{settings.network}-{time.strftime('%Y%m%d-%H%M')}-{secrets.token_hex(2)}"
    name = settings.run.name or fresh
    workspace = Workspace(replace(settings, run=replace(settings.run, name=name)), "runs", {})
    depth = DepthPipeline.needed_by(settings, workspace.storage, workspace.folder)
    finished = workspace.record.values.get("outcome")
    with workspace.open(needs_cluster=not finished) as (job, run):
        if finished:
            console.print(f"The run '{name}' is already complete.")
            outcome = finished | {"resumed_from": finished["steps"]}
        else:
            console.print(f"Training '{name}'. If it stops, resume with run.name={name}")
            outcome = _run_stages(job, depth, run, workspace.record)
        outcome = outcome | judge_result(outcome["metrics"], run)
        bundle, registry_name = job.folder / "model", settings.run.register
        model = register(run.client, run.id, bundle, registry_name) if registry_name else bundle.uri
    where = {"model": model, "bundle": bundle.uri, "run": name, "run_id": run.id}
    return where | outcome | {"mlflow": ui_command()}


def _run_stages(
    job: Job, depth: DepthPipeline | None, run: TrackedRun, record: RunRecord
) -> dict[str, Any]:
    if depth:
        began = time.monotonic()
        job = depth.add_to(job, run)
        if (budget := job.config.train.minutes) and "minutes" not in record.values:
            left = budget - (time.monotonic() - began) / 60
            record.update(minutes=max(left, _LEAST_TIME_SHARE * budget))
    outcome = run_job(replace(job, minutes=record.values.get("minutes")), run)
    copy_bundle(outcome.best, job.folder / "model")
    run.log_metrics({f"best/{k}": value for k, value in outcome.metrics.items()}, outcome.best_step)
    run.flush()  # Until MLflow has it all, a rerun must take the curves from the checkpoint.
    fields = ("steps", "resumed_from", "best_step", "metrics")
    record.update(outcome=(summary := {name: getattr(outcome, name) for name in fields}))
    return summary
