"""`tune`: search a space with Ray Tune, Optuna and ASHA."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

import yaml

from raydehaze.cluster.resources import plan_trials
from raydehaze.cluster.tune import run_search
from raydehaze.config.fields import to_plain, without_defaults
from raydehaze.config.space import read_space
from raydehaze.errors import RunError
from raydehaze.progress import console, progress_bar
from raydehaze.runs.identity import RunRecord, identity, safe_name
from raydehaze.runs.training_data import data_stamp
from raydehaze.runs.verdict import judge_result
from raydehaze.runs.workspace import Workspace
from raydehaze.search import study
from raydehaze.search.coordinator import Coordinator, TrialStore, next_params
from raydehaze.search.objective import Objective, objective_of
from raydehaze.search.plots import search_plots
from raydehaze.search.trial import Trial, best_trial, pareto_front
from raydehaze.storage.location import digest
from raydehaze.tracking.registry import register
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import ui_command
from raydehaze.training.job import Job


def tune(space: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Run, continue or extend a search. Overrides reach `search.*` and the base config."""
    objective = objective_of(read_space(space, overrides or {}))
    base, search, fixed = objective.base, objective.space.search, objective.fixed()
    objective.propose([Trial(0, objective.base_params())])  # Refuses a space with nothing valid.
    # Named by what it is, so that the same command finds it again.
    chosen = {k: v for k, v in without_defaults(base).items() if k in identity(base)}
    key = digest([chosen, fixed, search.seed, data_stamp(base.data)])
    name = base.run.name or safe_name(objective.space.name, key)
    workspace = Workspace(replace(base, run=replace(base.run, name=name)), "searches", fixed)
    store, record = TrialStore(workspace.folder), workspace.record
    trials = store.load()
    wants_more = next_params(objective, trials, record.values.get("seconds", 0)) is not None
    unfinished = wants_more or any(trial.status == "running" for trial in trials)
    depth = objective.depth(workspace.storage, workspace.folder) if unfinished else None

    with workspace.open(needs_cluster=unfinished) as (job, run):
        if unfinished:
            console.print(f"Searching '{name}'. If it stops, the same command continues it.")
            trials = _search(objective, depth.add_to(job, run) if depth else job, run, record)
        if (best := best_trial(trials)) is None:
            raise RunError(f"No trial finished. The base config failed with {trials[0].error}")
        outputs = _publish(objective, trials, best, store, workspace, run)
    return {
        "search": name,
        "run_id": run.id,
        "trials": [_describe(trial) for trial in trials],
        "base": _describe(trials[0]),
        "best": _describe(best),
        "pareto": [_describe(trial) for trial in pareto_front(trials)],
        **outputs,
        "mlflow": ui_command(),
    }


def _search(objective: Objective, job: Job, run: TrackedRun, record: RunRecord) -> list[Trial]:
    search, job = objective.space.search, objective.with_inputs(job)
    plan = plan_trials(job.config, search)
    with progress_bar("Searching") as show:
        coordinator = Coordinator(objective, job, plan.workers, record, run, show)
        with closing(coordinator):
            run_search(coordinator, search, plan, job.config.cluster.max_failures)
    return coordinator.trials


def _publish(
    objective: Objective,
    trials: list[Trial],
    best: Trial,
    store: TrialStore,
    workspace: Workspace,
    run: TrackedRun,
) -> dict[str, Any]:
    """The plots, the best config and the best model."""
    for name, figure in search_plots(
        trials, study.importances(objective.dimensions, trials)
    ).items():
        run.client.log_figure(run.id, figure, f"plots/{name}.png")
    unbound = {"run.name": None, "run.register": None, "cluster.workers": None}
    unbound |= {"cluster.min_workers": None}
    text = yaml.safe_dump(to_plain(objective.config(best.params | unbound)), sort_keys=False)
    (config := workspace.folder / "best.yaml").write(text.encode())
    run.client.log_text(run.id, text, "best.yaml")

    bundle, registry_name = workspace.folder / f"model-{best.number}", objective.base.run.register
    (result := objective.result(best.params, store.folder(best))).save(bundle)
    verdict = judge_result(result.provenance.get("validation", {}), run)
    model = bundle.uri
    if registry_name and best.run_id:
        model = register(run.client, best.run_id, bundle, registry_name)
    return {"config": config.uri, "model": model, "bundle": bundle.uri} | verdict


def _describe(trial: Trial) -> dict[str, Any]:
    return asdict(trial) | {"score": trial.score}
