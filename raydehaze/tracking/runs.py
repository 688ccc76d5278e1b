"""One training run in MLflow, across any number of restarts."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from types import TracebackType
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from PIL import Image

from raydehaze.config.fields import flatten
from raydehaze.errors import RunError, redact
from raydehaze.storage.retry import PATIENCE_SECONDS
from raydehaze.tracking.buffered import BufferedLogger
from raydehaze.tracking.origin import dataset_inputs, origin_tags
from raydehaze.tracking.store import experiment_id, run_link
from raydehaze.training.job import Report

_INHERITED = ("dataset", "fingerprint", "version", "code_hash", "commit")
_SECONDS_WHEN_FAILING = 10  # A run that is going down does not wait out an outage.


class TrackedRun:
    """A context manager that ends the run with the status that fits how the block ended."""

    def __init__(self, client: MlflowClient, run_id: str, guard: Callable[[], None]) -> None:
        self.client, self.id, self._guard = client, run_id, guard
        stored = client.get_run(run_id)
        self.link, keys = run_link(stored.info.experiment_id, run_id), stored.data.metrics
        self._inherited = {k: v for k, v in stored.data.tags.items() if k in _INHERITED}
        # A resumed run repeats the steps since its checkpoint, and MLflow would keep both.
        self._last_steps = {
            key: max(point.step for point in client.get_metric_history(run_id, key)) for key in keys
        }
        self._logger = BufferedLogger(guard)

    @classmethod
    def open(
        cls,
        client: MlflowClient,
        run_id: str | None,
        name: str,
        config: Mapping[str, Any],
        tags: Mapping[str, Any],
        guard: Callable[[], None] = lambda: None,
    ) -> Self:
        """The run with this id, or else a new one. `guard` raises once it may not be written to."""
        if run_id is None or not _is_active(client, run_id):
            experiment = experiment_id(client, config["run"]["experiment"])
            text_tags = {key: str(value) for key, value in tags.items()}
            text_tags |= origin_tags(text_tags)
            run_id = client.create_run(experiment, tags=text_tags, run_name=name).info.run_id
            params = [Param(key, str(value)) for key, value in flatten(config).items()]
            client.log_batch(run_id, params=params)
            if inputs := dataset_inputs(text_tags):
                client.log_inputs(run_id, inputs)
            client.log_dict(run_id, dict(config), "config.yaml")
        else:
            client.update_run(run_id, "RUNNING")
        return cls(client, run_id, guard)

    def child(self, run_id: str | None, name: str, config: Mapping[str, Any]) -> Self:
        """A running run beneath this one."""
        tags = self._inherited | {"mlflow.parentRunId": self.id}
        return self.open(self.client, run_id, name, config, tags, self._guard)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if kind:
            self.abandon("FAILED" if issubclass(kind, Exception) else "KILLED", {})
        else:
            self.end("FINISHED", {})

    def tag(self, tags: Mapping[str, str | None]) -> None:
        if texts := [RunTag(key, redact(text)[:2000]) for key, text in tags.items() if text]:
            self._logger.post(partial(self.client.log_batch, self.id, tags=texts))

    def mark(self, status: str, tags: Mapping[str, str | None]) -> None:
        self.tag(tags)
        self._logger.post(partial(self.client.set_terminated, self.id, status))

    def flush(self) -> None:
        if not self._logger.flush(PATIENCE_SECONDS):
            raise RunError("MLflow does not answer. Rerun by name to give it the rest of the run.")

    def end(self, status: str, tags: Mapping[str, str | None]) -> None:
        with closing(self._logger):
            self.mark(status, tags)
            self.flush()

    def abandon(self, status: str, tags: Mapping[str, str | None]) -> None:
        """End the run if that can be done soon, and hide no error that is on its way up."""
        with closing(self._logger), suppress(Exception):
            self.mark(status, tags)
            self._logger.flush(_SECONDS_WHEN_FAILING)

    def log(self, *reports: Report, prefix: str = "") -> None:
        """Returns at once. Steps that the run already has are left out."""
        now, points = int(time.time() * 1000), []
        for report in reports:
            named = {prefix + name: value for name, value in report.metrics.items()}
            fresh = [name for name in named if report.step > self._last_steps.get(name, -1)]
            points += [Metric(name, named[name], now, report.step) for name in fresh]
            self._last_steps |= dict.fromkeys(fresh, report.step)
            for number, picture in enumerate(report.pictures if fresh else []):
                file = f"{prefix}pictures/step-{report.step:09}-{number}.jpg"
                image = Image.fromarray(picture)
                self._logger.post(partial(self.client.log_image, self.id, image, file))
        if points:
            self._logger.post(partial(self.client.log_batch, self.id, points))

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        self.log(Report(step, 0, metrics))


def _is_active(client: MlflowClient, run_id: str) -> bool:
    try:
        return bool(client.get_run(run_id).info.lifecycle_stage == "active")
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False
