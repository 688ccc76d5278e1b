"""`train`: prepare, train, validate, track and register."""

import secrets
import statistics
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from raydehaze.errors import UserError
from raydehaze.inference.bundle import copy_bundle
from raydehaze.networks import NETWORKS
from raydehaze.networks.configs import load_config
from raydehaze.networks.recipe import score_of
from raydehaze.networks.spec import Stages
from raydehaze.progress import console
from raydehaze.results import Record, Summary, Trained
from raydehaze.runs import resuming
from raydehaze.runs.publish import publish
from raydehaze.runs.record import RUNS, RunRecord
from raydehaze.runs.stages import StageRunner
from raydehaze.runs.workspace import Workspace
from raydehaze.tracking.runs import TrackedRun
from raydehaze.training.folders import RESULT
from raydehaze.training.job import Job

if TYPE_CHECKING:
    from raydehaze.search.seeds import Seeds

_MOST_SEEDS = 100
_LEAST_TIME_SHARE = 0.1  # For the last stage, however long the ones before it took.


def train(
    config: str = "",
    overrides: Mapping[str, Any] | None = None,
    *,
    seeds: int | None = None,
    trust_code: bool = False,
) -> Trained:
    """Train a preset or YAML file. `overrides` maps dotted keys to values.

    With `run.name` alone, it resumes that run. `seeds` trains that many models, side by side.
    """
    if seeds is not None and not 1 <= seeds <= _MOST_SEEDS:
        raise UserError(f"--seeds must be from 1 to {_MOST_SEEDS}, not {seeds}.")
    config, overrides = resuming.completed(RUNS, config, overrides or {})
    settings = load_config(config, overrides)
    fresh = f"{settings.network}-{time.strftime('%Y%m%d-%H%M')}-{secrets.token_hex(2)}"
    workspace = Workspace(settings, RUNS, settings.run.name or fresh, {}, trust_code=trust_code)
    stages = NETWORKS[settings.network].plan_stages(settings, workspace.storage, workspace.folder)
    record, count = workspace.record, seeds or workspace.record.values.get("seeds", 1)
    several = _several(workspace, count)
    is_done = several.are_trained() if several else "outcome" in record.values
    with workspace.open(needs_cluster=not is_done) as (job, run):
        resuming.remember(record, job.config, overrides)
        record.update(seeds=count)
        if is_done:
            console.print(f"The run '{workspace.name}' is already complete.")
        else:
            workspace.announce("Training", "train", run)
            job = _after_stages(job, stages, run, record)
        results = several.train(job, run) if several else [_train_one(job, run, record)]
        record.finish(statistics.mean(score_of(each["metrics"]) for each in results))
    together = {"run": workspace.name, "models": [each["model"] for each in results]}
    return cast(
        Trained, results[0] | together | {"run_id": run.id, "seeds": results if several else []}
    )


def _several(workspace: Workspace, count: int) -> "Seeds | None":
    if count == 1:
        return None
    if workspace.config.cluster.min_workers:
        raise UserError(
            "Seeds run side by side, each on its own workers. Drop cluster.min_workers."
        )
    from raydehaze.search.seeds import Seeds  # Tune and Optuna are slow to import.

    return Seeds(workspace.config, workspace.folder, count)


def _after_stages(job: Job, stages: Stages | None, run: TrackedRun, record: RunRecord) -> Job:
    if stages:
        began = time.monotonic()
        job = stages.add_to(job, StageRunner(job.config, run))
        if (budget := job.config.train.minutes) and "minutes" not in record.values:
            left = budget - (time.monotonic() - began) / 60
            record.update(minutes=max(left, _LEAST_TIME_SHARE * budget))
    return replace(job, minutes=record.values.get("minutes"))


def _train_one(job: Job, run: TrackedRun, record: RunRecord) -> Record:
    if summary := record.values.get("outcome"):
        summary = summary | {"resumed_from": summary["steps"]}
    else:
        outcome = StageRunner(job.config, run).train(job)
        copy_bundle(outcome.best, job.folder / RESULT)
        run.log_metrics({f"best/{k}": v for k, v in outcome.metrics.items()}, outcome.best_step)
        run.flush()  # Until MLflow has it all, a rerun must take the curves from the checkpoint.
        summary = Summary(
            steps=outcome.steps,
            resumed_from=outcome.resumed_from,
            best_step=outcome.best_step,
            metrics=outcome.metrics,
        )
        record.update(outcome=summary)
    return {**publish(job.folder / RESULT, job.config.run.register, run, run.id), **summary}
