"""Runs the loop under Ray Train: restarts it, relays its reports, and stops it in good order."""

import threading
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import ray
import ray.train
from ray.data._internal.cluster_autoscaler.default_autoscaling_coordinator import (
    get_or_create_autoscaling_coordinator,
)
from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from raydehaze.cluster.group import GroupConfig, NoDatasets
from raydehaze.cluster.reports import Sender, relay
from raydehaze.cluster.resources import Workers
from raydehaze.cluster.scratch import scratch_storage
from raydehaze.cluster.session import is_embedded
from raydehaze.cluster.worker import fit_in_group
from raydehaze.errors import RunError
from raydehaze.training.checkpoints import Checkpoints
from raydehaze.training.job import Job, Outcome, Report, Tracker

STOP_SECONDS = 60  # For the step in hand and a last checkpoint.


class _Trainer(DataParallelTrainer):
    controller: Any = None

    def _create_default_callbacks(self) -> list[Any]:
        # The cleaner asks the dashboard. The private cluster has none, and it would wait 12 s.
        unused = (DatasetsCallback, *[PlacementGroupCleanerCallback] * is_embedded())
        usual = super()._create_default_callbacks()
        return [NoDatasets(), *(each for each in usual if not isinstance(each, unused))]

    def _register_sigint_handler(self, controller: Any) -> None:
        self.controller = controller  # Ray's handler would end the workers with nothing saved.


def train_on_cluster(
    job: Job, workers: Workers, track: Tracker, on_interrupt: Callable[[], None] = lambda: None
) -> Outcome:
    """`track` is called on the driver, so workers need no way to MLflow."""
    endings: list[Outcome | RunError] = []
    started, ended = threading.Event(), threading.Event()

    def receive(letter: Report | Outcome | RunError) -> bool | None:
        if isinstance(letter, Report):
            started.set()
            return track(letter)
        endings.append(letter)
        ended.set()
        return None

    checkpoints = Checkpoints(job.folder)
    get_or_create_autoscaling_coordinator()  # Or the controller would start it, and wait for it.
    with relay(receive) as sender:
        while not ended.is_set():
            job.require_lease()
            trainer, before = _trainer(job, workers, sender), checkpoints.newest()
            try:
                trainer.fit()
                break
            except ray.train.TrainingFailedError as error:
                # A long run on spot nodes loses many workers. Only getting nowhere ends it.
                if not job.config.cluster.max_failures or checkpoints.newest() == before:
                    raise _root_cause(error) from None
            except KeyboardInterrupt:
                try:
                    sender.call_stop()
                    on_interrupt()
                    ended.wait(STOP_SECONDS * started.is_set())
                finally:
                    if trainer.controller:
                        trainer.controller.abort.remote()
                raise
    if isinstance(endings[-1], RunError):
        raise endings[-1]
    return endings[-1]


def _trainer(job: Job, workers: Workers, sender: Sender) -> _Trainer:
    is_elastic = workers.least < workers.count
    return _Trainer(
        _without_arguments(partial(fit_in_group, job, workers, sender)),
        backend_config=GroupConfig(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=(workers.least, workers.count) if is_elastic else workers.count,
            use_gpu=workers.use_gpu,
            resources_per_worker={"CPU": workers.reserved_cpus, "GPU": workers.reserved_gpus},
            # Growing restarts from the last checkpoint, so it waits until one is stored.
            elastic_resize_monitor_interval_s=60 * job.config.train.checkpoint_minutes + 120,
        ),
        # Ray restarts lost workers, and the loop finds its own checkpoint.
        run_config=ray.train.RunConfig(
            name=f"{job.folder.name}-{uuid.uuid4().hex[:8]}",
            failure_config=ray.train.FailureConfig(job.config.cluster.max_failures),
            # Ray's other processes keep its 15, or each of their timers would hold up a step.
            worker_runtime_env={"env_vars": {"RAY_worker_niceness": "0"}},
            **scratch_storage(),
        ),
    )


def _without_arguments(work: Callable[[], None]) -> Callable[[], None]:
    return lambda: work()  # Ray reads the signature, and the name, of a plain function.


def _root_cause(error: Exception) -> RunError:
    cause = next(iter(getattr(error, "worker_failures", {}).values()), error)
    root = str(cause).strip().splitlines()[-1:]
    return RunError(f"A worker failed: {''.join(root)}\n\n{cause}")
