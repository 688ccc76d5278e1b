"""A search's trials: which comes next, and its record in storage and in MLflow."""

import time
from collections.abc import Callable
from typing import Any

from raydehaze.config.fields import to_plain
from raydehaze.config.space import SearchConfig
from raydehaze.errors import redact
from raydehaze.networks.recipe import score_of
from raydehaze.runs.record import RunRecord
from raydehaze.search.objective import Objective
from raydehaze.search.store import TrialStore
from raydehaze.search.trial import Status, Trial, best_trial
from raydehaze.tracking.runs import TrackedRun
from raydehaze.training.job import Job, Report
from raydehaze.training.schedule import parts_done

_MLFLOW_STATUS = {"complete": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


class Coordinator:
    def __init__(
        self,
        objective: Objective,
        job: Job,
        record: RunRecord,
        parent: TrackedRun,
        show: Callable[[float, str], None],
    ) -> None:
        self._objective, self._job = objective, job
        self._record, self._parent, self._show = record, parent, show
        self._search, self._store = objective.space.search, TrialStore(job.folder)
        self.trials = self._store.load()
        self._interrupted = [trial for trial in self.trials if trial.status == "running"]
        self._open: dict[int, TrackedRun] = {}
        self._origin = time.monotonic() - record.values.get("seconds", 0)

    def out_of_time(self) -> bool:
        return _is_spent(self._search, self._seconds())

    def _seconds(self) -> float:
        return time.monotonic() - self._origin

    def next_trial(self) -> Trial | None:
        if self._interrupted:
            trial = self._interrupted.pop(0)
        elif (params := next_params(self._objective, self.trials, self._seconds())) is None:
            return None
        else:
            self.trials.append(trial := Trial(len(self.trials), params))
        config = self._objective.config(trial.params)
        name = f"trial-{trial.number}" if trial.number else "trial-0-base"
        run = self._open[trial.number] = self._parent.child(trial.run_id, name, to_plain(config))
        trial.run_id = run.id
        self._save(trial)
        return trial

    def record(self, trial: Trial, reports: list[Report], seconds: float) -> None:
        self._open[trial.number].log(*reports)
        curve = dict(trial.curve)
        for report in filter(lambda report: report.validated, reports):
            check = parts_done(report.progress, self._search.checks)
            curve[check] = score_of(report.metrics, "validation/")
            trial.latency = report.metrics.get("latency")
        trial.curve, trial.seconds = sorted(curve.items()), trial.seconds + seconds
        self._save(trial)

    def end(self, trial: Trial, status: Status, error: str | None = None) -> None:
        trial.status, trial.error = status, error and redact(error)
        run = self._open.pop(trial.number)
        if trial.score is not None:
            run.log_metrics({"score": trial.score}, 0)
        run.end(_MLFLOW_STATUS[status], {"trial_status": status, "error": error})
        self._save(trial)
        self._record.update(seconds=self._seconds())
        best = best_trial(self.trials)
        before = best_trial([other for other in self.trials if other is not trial])
        for loser in (trial, before):  # Only the best weights are kept.
            if loser and loser is not best:
                self._store.folder(loser.number).delete()
        ended = sum(each.status != "running" for each in self.trials)
        note = f"{ended} of {self._search.trials} trials"
        if best and best.score is not None:
            self._parent.log_metrics({"best/score": best.score}, ended)
            note += f", best score {best.score:.2f}"
        self._show(ended / self._search.trials, note)

    def _save(self, trial: Trial) -> None:
        self._job.require_lease()
        self._store.save(trial)

    def close(self) -> None:
        """Leave no run open. The trials stay `running`, so a rerun takes them up again."""
        for run in self._open.values():
            run.abandon("KILLED", {"trial_status": "interrupted"})


def next_params(objective: Objective, trials: list[Trial], seconds: float) -> dict[str, Any] | None:
    """None once the trials, the time or the space are used up."""
    search = objective.space.search
    if len(trials) >= search.trials or (trials and _is_spent(search, seconds)):
        return None
    return objective.propose(trials)


def _is_spent(search: SearchConfig, seconds: float) -> bool:
    return search.minutes is not None and seconds >= 60 * search.minutes
