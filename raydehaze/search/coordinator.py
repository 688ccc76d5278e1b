"""Runs an agenda's trials, and keeps their records in storage and in MLflow."""

import time
from contextlib import closing
from functools import partial

from raydehaze.cluster.resources import plan_trials
from raydehaze.cluster.tune import run_search
from raydehaze.config.fields import to_plain
from raydehaze.errors import redact
from raydehaze.networks.recipe import score_of
from raydehaze.progress import Update, progress_bar
from raydehaze.runs.record import RunRecord
from raydehaze.search.agenda import Agenda, has_work, is_spent
from raydehaze.search.objective import Trainer
from raydehaze.search.trial import Status, Trial, ranked
from raydehaze.tracking.runs import TrackedRun
from raydehaze.training.job import Job, Report
from raydehaze.training.schedule import parts_done

_MLFLOW_STATUS = {"complete": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


def run_trials(
    label: str,
    agenda: Agenda,
    trainer: Trainer,
    job: Job,
    parent: TrackedRun,
    record: RunRecord | None = None,
) -> list[Trial]:
    """All that the agenda's store has afterwards. A search's `record` keeps its time."""
    if has_work(agenda, record.values.get("seconds", 0) if record else 0):
        plan, restarts = plan_trials(job.config, agenda.search), job.config.cluster.max_failures
        work = partial(trainer.run_trial, job, agenda.store, plan.workers)
        with (
            progress_bar(label) as show,
            closing(Coordinator(agenda, trainer, job, parent, record, show)) as coordinator,
        ):
            run_search(coordinator, work, agenda.search, plan, restarts, agenda.store.root / "tune")
    return agenda.store.load()


class Coordinator:
    def __init__(
        self,
        agenda: Agenda,
        trainer: Trainer,
        job: Job,
        parent: TrackedRun,
        record: RunRecord | None,
        show: Update,
    ) -> None:
        self._agenda, self._trainer, self._job = agenda, trainer, job
        self._record, self._parent, self._show = record, parent, show
        self._search, self._store = agenda.search, agenda.store
        self.trials = self._store.load()
        self._interrupted = list(filter(agenda.is_unfinished, self.trials))
        self._open: dict[int, TrackedRun] = {}
        self._progress: dict[int, float] = {}
        self._origin = time.monotonic() - (record.values.get("seconds", 0) if record else 0)

    def out_of_time(self) -> bool:
        return is_spent(self._search, self._seconds())

    def _seconds(self) -> float:
        return time.monotonic() - self._origin

    def next_trial(self) -> Trial | None:
        if self._interrupted:
            trial = self._interrupted.pop(0)
            trial.status, trial.error = "running", None
        elif (params := self._agenda.next_params(self.trials, self._seconds())) is None:
            return None
        else:
            self.trials.append(trial := Trial(len(self.trials), params))
        name, config = self._agenda.name(trial), to_plain(self._trainer.config(trial.params))
        run = self._open[trial.number] = self._parent.child(trial.run_id, name, config)
        trial.run_id = run.id
        self._save(trial)
        return trial

    def record(self, trial: Trial, reports: list[Report], seconds: float) -> None:
        self._open[trial.number].log(*reports)
        for report in filter(lambda report: report.validated, reports):
            check = parts_done(report.progress, self._search.checks)
            score = score_of(report.metrics, "validation/")
            if report.by_pair and (trial.score is None or score >= trial.score):
                trial.by_pair = report.by_pair
            trial.curve = sorted((dict(trial.curve) | {check: score}).items())
            trial.latency, trial.steps = report.metrics.get("latency"), report.step
            self._progress[trial.number] = report.progress
            speed = report.metrics.get("samples_per_second")
            notes = f"{self._agenda.name(trial)} at step {report.step}: {self._shown(score):.4g}"
            self._tell(notes + (f", {speed:.1f} samples/s" if speed else ""))
        trial.seconds += seconds
        self._save(trial)

    def end(self, trial: Trial, status: Status, error: str | None = None) -> None:
        trial.status, trial.error = status, error and redact(error)
        run = self._open.pop(trial.number)
        if trial.score is not None:
            run.log_metrics({"score": self._shown(trial.score)}, 0)
        run.end(_MLFLOW_STATUS[status], {"trial_status": status, "error": error})
        self._save(trial)
        others = [other for other in self.trials if other is not trial]
        displaced = ranked(others)[: self._search.leaders + 1]
        for each in (trial, *displaced):
            if not self._agenda.keeps_weights(each, self.trials):
                self._store.folder(each.number).delete()
        if self._record:
            self._record.update(seconds=self._seconds())
            for best in ranked(self.trials)[:1]:
                best_score = {"best/score": self._shown(best.score or 0)}
                self._parent.log_metrics(best_score, self._ended())
        self._tell(f"{self._agenda.name(trial)}: {status}")

    def _shown(self, score: float) -> float:
        return self._trainer.sign * score

    def _ended(self) -> int:
        return sum(each.status != "running" for each in self.trials)

    def _tell(self, news: str) -> None:
        total = max(self._search.trials, len(self.trials))
        done = self._ended() + sum(self._progress.get(number, 0) for number in self._open)
        self._show(done / total, f"{self._ended()} of {total} done; {news}", True)

    def _save(self, trial: Trial) -> None:
        self._job.require_lease()
        self._store.save(trial)

    def close(self) -> None:
        """Leave no run open. The trials stay `running`, so a rerun takes them up again."""
        for run in self._open.values():
            run.abandon("KILLED", {"trial_status": "interrupted"})
