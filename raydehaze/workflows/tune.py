"""`tune`: search a space with Ray Tune, Optuna and ASHA, and confirm what it finds."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from raydehaze.config.files import config_files
from raydehaze.config.space import read_space
from raydehaze.errors import RunError
from raydehaze.results import Record, Tuned
from raydehaze.runs import resuming
from raydehaze.runs.naming import find_name
from raydehaze.runs.publish import publish
from raydehaze.runs.record import SEARCHES
from raydehaze.runs.stages import StageRunner
from raydehaze.runs.workspace import Workspace
from raydehaze.search import study
from raydehaze.search.agenda import Exploration, has_work
from raydehaze.search.confirmation import Confirmation
from raydehaze.search.coordinator import run_trials
from raydehaze.search.objective import Objective, objective_of
from raydehaze.search.plots import search_plots
from raydehaze.search.store import RERUNS, TrialStore
from raydehaze.search.trial import Trial, pareto_front, ranked
from raydehaze.storage.location import Location
from raydehaze.tracking.runs import TrackedRun

_UNBOUND = dict.fromkeys(("run.name", "run.register", "cluster.workers", "cluster.min_workers"))
_BEST = "best.yaml"


def tune(
    space: str = "", overrides: Mapping[str, Any] | None = None, *, trust_code: bool = False
) -> Tuned:
    """Run, continue or extend a search. Overrides reach `search.*` and the base config.

    With `run.name` alone, it continues that search.
    """
    space, overrides = resuming.completed(SEARCHES, space, overrides or {})
    objective = objective_of(read_space(space, overrides), trust_code)
    base, seed, fixed = objective.base, objective.space.search.seed, objective.fixed()
    objective.propose([Trial(0, objective.base_params())])  # Refuses a space with nothing valid.
    name = base.run.name or find_name(objective.space.name, SEARCHES, base, fixed, seed)
    workspace = Workspace(base, SEARCHES, name, fixed, seed, trust_code)
    record, reruns = workspace.record, TrialStore(workspace.folder / RERUNS)
    agenda = Exploration(TrialStore(workspace.folder), objective)
    unfinished = has_work(agenda, record.values.get("seconds", 0)) or has_work(
        Confirmation(objective, agenda.store.load(), reruns).agenda()
    )
    stages = objective.stages(workspace.storage, workspace.folder) if unfinished else None

    with workspace.open(needs_cluster=unfinished) as (job, run):
        resuming.remember(record, job.config, overrides, objective.space)
        record.update(sign=objective.sign)
        if unfinished:
            workspace.announce("Searching", "tune", run)
            job = stages.add_to(job, StageRunner(base, run)) if stages else job
            job = objective.with_inputs(job)
        trials = run_trials("Searching", agenda, objective, job, run, record)
        if not ranked(trials):
            raise RunError(f"No trial finished. The base config failed with {trials[0].error}")
        confirmation = Confirmation(objective, trials, reruns)
        run_trials("Confirming", confirmation.agenda(), objective, job, run)
        best, gains = confirmation.verdict()
        importances = study.importances(objective.dimensions, trials)
        for title, figure in search_plots(trials, importances, objective.metric).items():
            run.client.log_figure(run.id, figure, f"plots/{title}.png")
        run.tag({"best_trial": str(best.number)})
        bundle, trained_in = _save_model(confirmation, agenda.store, best)
        described = [_describe(trial, objective.sign) for trial in trials]
        result: Tuned = {
            "search": name,
            "metric": objective.metric.name if objective.metric else "score",
            "trials": described,
            "base": described[0],
            "best": described[best.number],
            "gains": gains,
            "pareto": [described[trial.number] for trial in pareto_front(trials)],
            "config": _write_config(objective, best, job.folder, run).uri,
            **publish(bundle, base.run.register, run, trained_in),
        }
        record.finish(result["best"]["score"])
        return result


def _save_model(
    confirmation: Confirmation, store: TrialStore, best: Trial
) -> tuple[Location, str | None]:
    """With the MLflow run that trained it. A rerun stands in for a trial that lost its weights."""
    sources = [(best, store), *((r, confirmation.store) for r in confirmation.reruns_of(best))]
    for trial, home in sources:
        if trial.status != "complete":
            continue
        if bundle := confirmation.objective.result(best.params, home.folder(trial.number)):
            bundle.save(folder := store.root / f"model-{best.number}")
            return folder, trial.run_id
    raise RunError(f"The weights of trial {best.number} are gone from {store.root}.")


def _write_config(objective: Objective, best: Trial, folder: Location, run: TrackedRun) -> Location:
    for name, data in config_files(objective.config(best.params | _UNBOUND), _BEST).items():
        (folder / name).write(data)
        run.client.log_text(run.id, data.decode(errors="replace"), name)
    return folder / _BEST


def _describe(trial: Trial, sign: int) -> Record:
    """With scores as the metric itself has them."""
    fields = {key: value for key, value in asdict(trial).items() if key != "by_pair"}
    curve = [(check, sign * score) for check, score in trial.curve]
    return fields | {"curve": curve, "score": trial.score and sign * trial.score}
