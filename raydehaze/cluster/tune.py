"""Runs a search's trials under Ray Tune, with ASHA.

A trial is never killed. It pauses at each validation until Tune asks for more, and winds itself
down when Tune does not. Killed, a trial that runs under Ray Train would keep its workers for ever.
"""

import os
import pickle
import queue
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol
from unittest import mock

from ray import tune
from ray.tune.schedulers import ASHAScheduler, TrialScheduler
from ray.tune.search import Searcher

from raydehaze.cluster.resources import TrialPlan
from raydehaze.cluster.scratch import scratch_storage
from raydehaze.config.space import SearchConfig
from raydehaze.search.trial import Status, Trial
from raydehaze.storage.remote import expect_outages
from raydehaze.training.job import Report, Tracker

Work = Callable[[Tracker], object]  # Must survive pickling.

_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "3600",  # The search keeps its own records.
    "RAY_AIR_NEW_OUTPUT": "0",
}


class Trials(Protocol):
    """The driver's side of a search."""

    trials: list[Trial]

    def next_trial(self) -> tuple[Trial, Work] | None: ...
    def record(self, trial: Trial, reports: list[Report], seconds: float) -> None: ...
    def end(self, trial: Trial, status: Status, error: str | None = None) -> None: ...
    def out_of_time(self) -> bool: ...


def run_search(coordinator: Trials, search: SearchConfig, plan: TrialPlan, restarts: int) -> None:
    searcher = _Searcher(coordinator)
    with mock.patch.dict(os.environ, _ENVIRONMENT):
        tune.Tuner(
            tune.with_resources(_Trainable, tune.PlacementGroupFactory([plan.resources])),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_Scheduler(searcher, search),
                num_samples=-1,
                max_concurrent_trials=plan.concurrency,
                # A reused actor would hold its last trial's workers until its next trial.
                reuse_actors=plan.workers.count == 1,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                f"search-{uuid.uuid4().hex[:8]}",
                **scratch_storage(),
                verbose=0,
                failure_config=tune.FailureConfig(restarts),  # A trial finds its own checkpoint.
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                callbacks=[_LostTrials(searcher)],
            ),
        ).fit()


@dataclass
class _Leg:
    """What a trial did since Tune last asked."""

    reports: list[Report]
    seconds: float
    ended: bool = False
    error: str | None = None


class _Trainable(tune.Trainable):
    _thread: threading.Thread | None = None

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self.cleanup()
        self._legs: queue.SimpleQueue[_Leg] = queue.SimpleQueue()
        self._stops: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, args=[config["work"]], daemon=True)
        self._thread.start()
        return True

    def step(self) -> dict[str, Any]:
        self._stops.put(False)
        leg = self._legs.get()
        return {"leg": pickle.dumps(leg), "done": leg.ended}

    def cleanup(self) -> None:
        if self._thread:
            self._stops.put(True)
            self._thread.join()

    def _run(self, work: bytes) -> None:
        if self._stops.get():
            return
        expect_outages()
        reports: list[Report] = []
        began, stopped = time.monotonic(), False

        def track(report: Report) -> bool:
            nonlocal reports, began, stopped
            if report.metrics:
                reports.append(report)
            if report.validated and report.progress < 1 and not stopped:
                self._legs.put(_Leg(reports, time.monotonic() - began))
                stopped = self._stops.get()
                reports, began = [], time.monotonic()
            return stopped

        error = None
        try:
            pickle.loads(work)(track)
        except Exception as failure:  # Divergence, memory: the search goes on, in this actor.
            error = f"{type(failure).__name__}: {failure}"
        self._legs.put(_Leg(reports, time.monotonic() - began, True, error))


class _Searcher(Searcher):
    def __init__(self, coordinator: Trials) -> None:
        super().__init__()
        self.coordinator = coordinator
        self.by_id: dict[str, Trial] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its parts for a restore that is never used here.

    def suggest(self, trial_id: str) -> Any:
        if (chosen := self.coordinator.next_trial()) is None:
            return Searcher.FINISHED
        self.by_id[trial_id], work = chosen
        return {"work": pickle.dumps(work)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if result and result["done"] and self.by_id[trial_id].status == "running":
            leg = self.take(trial_id, result)
            self.coordinator.end(
                self.by_id[trial_id], "failed" if leg.error else "complete", leg.error
            )

    def take(self, trial_id: str, result: dict[str, Any]) -> _Leg:
        leg: _Leg = pickle.loads(result["leg"])
        self.coordinator.record(self.by_id[trial_id], leg.reports, leg.seconds)
        return leg


class _LostTrials(tune.Callback):
    """Ends a trial whose process keeps dying, as it does when the machine runs out of memory."""

    def __init__(self, searcher: _Searcher) -> None:
        self._searcher = searcher

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        reason = str(trial.get_error() or "Its process died.").strip()
        self._searcher.coordinator.end(self._searcher.by_id[trial.trial_id], "failed", reason)


class _Scheduler(ASHAScheduler):
    """ASHA that remembers earlier runs of the search, and lets the base config finish."""

    def __init__(self, searcher: _Searcher, search: SearchConfig) -> None:
        super().__init__("check", "psnr", "max", search.checks, 1, search.reduction)
        self._searcher, self._stops_early = searcher, search.early_stopping
        self._known: set[int] = set()
        for trial in searcher.coordinator.trials:
            for point in trial.curve:
                self._judge(trial, *point)

    def on_trial_result(self, controller: Any, running: Any, result: dict[str, Any]) -> str:
        coordinator, trial = self._searcher.coordinator, self._searcher.by_id[running.trial_id]
        self._searcher.take(running.trial_id, result)
        lags = self._judge(trial, *trial.curve[-1]) and self._stops_early
        if trial.number == 0 or not (lags or coordinator.out_of_time()):
            return str(TrialScheduler.CONTINUE)
        coordinator.end(trial, "stopped")
        return str(TrialScheduler.STOP)

    def _judge(self, trial: Trial, check: int, psnr: float) -> bool:
        """Whether the trial lags. ASHA knows it by number, which outlasts Tune's ids."""
        handle = SimpleNamespace(trial_id=trial.number)
        if trial.number not in self._known:
            self._known.add(trial.number)
            super().on_trial_add(None, handle)
        verdict = super().on_trial_result(None, handle, {"check": check, "psnr": psnr})
        return bool(verdict == TrialScheduler.STOP)
