"""Runs a search's trials under Ray Tune, with ASHA.

A trial is never killed. It pauses at each validation until Tune asks for more, and winds itself
down when Tune does not. Killed, a trial that runs under Ray Train would keep its workers for ever.
"""

from __future__ import annotations

import queue
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import fsspec
from ray import tune
from ray.tune.logger import JsonLoggerCallback
from ray.tune.schedulers import ASHAScheduler, TrialScheduler
from ray.tune.search import Searcher

from raydehaze.cluster.internals import MEMORY_ROOT, memory_storage
from raydehaze.cluster.reports import Sender, relay
from raydehaze.cluster.resources import TrialPlan
from raydehaze.cluster.watch import watching
from raydehaze.config.space import SearchConfig
from raydehaze.environment import environment
from raydehaze.errors import redact
from raydehaze.inference.compute import gpu_has_failed
from raydehaze.storage.location import Location
from raydehaze.storage.remote import expect_outages
from raydehaze.training.job import Report, Tracker

if TYPE_CHECKING:
    from raydehaze.search.coordinator import Coordinator
    from raydehaze.search.trial import Trial

# Runs a trial, from its number, MLflow run and params. It must survive pickling.
type Work = Callable[[int, str, dict[str, Any], Tracker], object]

type _Progress = tuple[int, list[Report], str | None]  # A trial's number, reports and any failure.

_RELAY_SECONDS = 0.05  # A trial waits for each delivery.
_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "3600",  # The search resumes from its own records.
    "RAY_AIR_NEW_OUTPUT": "0",
}


def run_search(
    coordinator: Coordinator,
    work: Work,
    search: SearchConfig,
    plan: TrialPlan,
    restarts: int,
    results: Location,
) -> None:
    """Tune's own records of the trials go to a new folder in `results`."""
    searcher = _Searcher(coordinator)
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"

    def receive(message: _Progress) -> None:
        watch.heard()
        searcher.receive(message)

    with (
        environment(**_ENVIRONMENT),
        watching(plan.workers) as watch,
        relay(receive, _RELAY_SECONDS) as sender,
    ):
        trainable = tune.with_parameters(DehazingTrial, work=work, driver=sender)
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([plan.resources])),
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
                name,
                **memory_storage(),
                verbose=0,
                failure_config=tune.FailureConfig(restarts),  # A trial finds its own checkpoint.
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                callbacks=[_LostTrials(searcher), JsonLoggerCallback()],
            ),
        ).fit()
    memory = fsspec.filesystem("memory")
    for path in memory.find(f"{MEMORY_ROOT}/{name}"):
        if path.endswith(".json"):  # The rest is for a restore.
            (results / path.removeprefix(f"{MEMORY_ROOT}/")).write(memory.cat_file(path))
        memory.rm_file(path)


class DehazingTrial(tune.Trainable):
    """A step lasts until the next validation. Its curves and pictures go straight to the driver."""

    _thread: threading.Thread | None = None

    def setup(self, config: dict[str, Any], work: Work, driver: Sender) -> None:
        self._work, self._driver = work, driver
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self.cleanup()
        self._results: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._stops: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, args=[dict(config)], daemon=True)
        self._thread.start()
        return True

    def step(self) -> dict[str, Any]:
        self._stops.put(False)
        if (result := self._results.get()).get("failure") and gpu_has_failed():
            raise RuntimeError(result["failure"])  # Only then does Tune take a new process.
        return result

    def cleanup(self) -> None:
        if self._thread:
            self._stops.put(True)
            self._thread.join()

    def _run(self, params: dict[str, Any]) -> None:
        if self._stops.get():
            return
        expect_outages()
        number, run_id = params.pop("trial"), params.pop("mlflow_run")
        reports, latest = list[Report](), dict[str, Any]()
        began, stopped = time.monotonic(), False

        def end_step(**fields: Any) -> None:
            seconds = time.monotonic() - began
            self._driver.ask((number, reports, fields.get("failure")))
            reports.clear()
            self._results.put(latest | {"seconds": seconds} | fields)

        def track(report: Report) -> bool:
            nonlocal began, stopped
            if report.metrics:
                reports.append(report)
                latest.update(report.metrics, step=report.step)
            if report.validated and report.progress < 1 and not stopped:
                end_step(done=False)
                stopped, began = self._stops.get(), time.monotonic()
            return stopped

        error = None
        try:
            with self._driver.forwarding_warnings():
                self._work(number, run_id, params, track)
        except Exception as failure:  # Divergence, memory: the search goes on, in this actor.
            error = redact(f"{type(failure).__name__}: {failure}")
        if not stopped:
            end_step(done=True, failure=error)


class _Searcher(Searcher):
    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__()
        self.coordinator = coordinator
        self.by_id: dict[str, Trial] = {}
        self.failures: dict[int, str | None] = {}
        self._reports = defaultdict[int, list[Report]](list)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its parts for a restore that is never used here.

    def suggest(self, trial_id: str) -> Any:
        if (trial := self.coordinator.next_trial()) is None:
            return Searcher.FINISHED
        self.by_id[trial_id] = trial
        return trial.params | {"trial": trial.number, "mlflow_run": trial.run_id}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if result and result["done"] and (trial := self.by_id[trial_id]).status == "running":
            self.record(trial, result)
            failure = result["failure"]
            self.coordinator.end(trial, "failed" if failure else "complete", failure)

    def receive(self, message: _Progress) -> None:
        number, reports, self.failures[message[0]] = message
        self._reports[number] += reports

    def record(self, trial: Trial, result: dict[str, Any]) -> None:
        self.coordinator.record(trial, self._reports.pop(trial.number, []), result["seconds"])


class _LostTrials(tune.Callback):
    """Ends a trial whose process keeps dying, as it does when the machine runs out of memory."""

    def __init__(self, searcher: _Searcher) -> None:
        self._searcher = searcher

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        lost = self._searcher.by_id[trial.trial_id]
        reason = (
            self._searcher.failures.get(lost.number) or trial.get_error() or "Its process died."
        )
        self._searcher.coordinator.end(lost, "failed", str(reason).strip())


class _Scheduler(ASHAScheduler):
    """ASHA that remembers earlier runs of the search, and lets the base config finish."""

    def __init__(self, searcher: _Searcher, search: SearchConfig) -> None:
        super().__init__("check", "score", "max", search.checks, 1, search.reduction)
        self._searcher, self._stops_early = searcher, search.early_stopping
        self._known: set[int] = set()
        for trial in searcher.coordinator.trials:
            for point in trial.curve:
                self._lags(trial, *point)

    def on_trial_result(self, controller: Any, running: Any, result: dict[str, Any]) -> str:
        coordinator, trial = self._searcher.coordinator, self._searcher.by_id[running.trial_id]
        self._searcher.record(trial, result)
        lags = self._stops_early and self._lags(trial, *trial.curve[-1])
        if trial.number == 0 or not (lags or coordinator.out_of_time()):
            return str(TrialScheduler.CONTINUE)
        coordinator.end(trial, "stopped")
        return str(TrialScheduler.STOP)

    def _lags(self, trial: Trial, check: int, score: float) -> bool:
        handle = SimpleNamespace(trial_id=trial.number)  # Its number outlasts Tune's ids.
        if trial.number not in self._known:
            self._known.add(trial.number)
            super().on_trial_add(None, handle)
        verdict = super().on_trial_result(None, handle, {"check": check, "score": score})
        return bool(verdict == TrialScheduler.STOP)
