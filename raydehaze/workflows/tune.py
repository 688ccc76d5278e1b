"""`tune`: search a space with Ray Tune, Optuna and ASHA."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

import yaml

from raydehaze.cluster.resources import plan_trials
from raydehaze.cluster.tune import run_search
from raydehaze.config.code import code_files, targets_in
from raydehaze.config.fields import to_plain
from raydehaze.config.space import read_space
from raydehaze.errors import RunError
from raydehaze.progress import console, progress_bar
from raydehaze.results import Record, Tuned
from raydehaze.runs.naming import find_name
from raydehaze.runs.publish import publish
from raydehaze.runs.record import RunRecord
from raydehaze.runs.stages import StageRunner
from raydehaze.runs.workspace import Workspace
from raydehaze.search import study
from raydehaze.search.coordinator import Coordinator, next_params
from raydehaze.search.objective import Objective, objective_of
from raydehaze.search.plots import search_plots
from raydehaze.search.store import TrialStore
from raydehaze.search.trial import Trial, best_trial, pareto_front
from raydehaze.storage.location import Location
from raydehaze.tracking.runs import TrackedRun
from raydehaze.training.job import Job

_UNBOUND = dict.fromkeys(("run.name", "run.register", "cluster.workers", "cluster.min_workers"))


def tune(
    space: str, overrides: Mapping[str, Any] | None = None, *, trust_code: bool = False
) -> Tuned:
    """Run, continue or extend a search. Overrides reach `search.*` and the base config."""
    objective = objective_of(read_space(space, overrides or {}), trust_code)
    base, seed, fixed = objective.base, objective.space.search.seed, objective.fixed()
    objective.propose([Trial(0, objective.base_params())])  # Refuses a space with nothing valid.
    name = base.run.name or find_name(objective.space.name, "searches", base, fixed, seed)
    workspace = Workspace(base, "searches", name, fixed, seed, trust_code)
    store, record = TrialStore(workspace.folder), workspace.record
    trials = store.load()
    wants_more = next_params(objective, trials, record.values.get("seconds", 0)) is not None
    unfinished = wants_more or any(trial.status == "running" for trial in trials)
    stages = objective.stages(workspace.storage, workspace.folder) if unfinished else None

    with workspace.open(needs_cluster=unfinished) as (job, run):
        if unfinished:
            console.print(f"Searching '{name}'. If it stops, the same command continues it.")
            job = stages.add_to(job, StageRunner(base, run)) if stages else job
            trials = _search(objective, job, run, record)
        if (best := best_trial(trials)) is None:
            raise RunError(f"No trial finished. The base config failed with {trials[0].error}")
        importances = study.importances(objective.dimensions, trials)
        for title, figure in search_plots(trials, importances).items():
            run.client.log_figure(run.id, figure, f"plots/{title}.png")
        bundle = job.folder / f"model-{best.number}"
        objective.result(best.params, store.folder(best.number)).save(bundle)
        return {
            "search": name,
            "trials": [_describe(trial) for trial in trials],
            "base": _describe(trials[0]),
            "best": _describe(best),
            "pareto": [_describe(trial) for trial in pareto_front(trials)],
            "config": _write_config(objective, best, job.folder, run).uri,
            **publish(bundle, base.run.register, run, best.run_id),
        }


def _search(objective: Objective, job: Job, run: TrackedRun, record: RunRecord) -> list[Trial]:
    search, job = objective.space.search, objective.with_inputs(job)
    plan, restarts = plan_trials(job.config, search), job.config.cluster.max_failures
    work = partial(objective.run_trial, job, plan.workers)
    with (
        progress_bar("Searching") as show,
        closing(Coordinator(objective, job, record, run, show)) as coordinator,
    ):
        run_search(coordinator, work, search, plan, restarts, job.folder / "tune")
    return coordinator.trials


def _write_config(objective: Objective, best: Trial, folder: Location, run: TrackedRun) -> Location:
    """With the user's code beside it, because a job's own copy is deleted when it ends."""
    stored = {key: target.stored() for key, target in targets_in(objective.base).items()}
    config = objective.config(best.params | _UNBOUND | stored)
    files = code_files(config) | {
        "best.yaml": yaml.safe_dump(to_plain(config), sort_keys=False).encode()
    }
    for name, data in files.items():
        (folder / name).write(data)
        run.client.log_text(run.id, data.decode(errors="replace"), name)
    return folder / "best.yaml"


def _describe(trial: Trial) -> Record:
    return asdict(trial) | {"score": trial.score}
