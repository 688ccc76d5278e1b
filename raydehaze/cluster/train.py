"""Runs the loop under Ray Train: restarts it, relays its reports, and stops it in good order."""

import threading
import uuid
from collections.abc import Callable
from concurrent import futures
from contextlib import AbstractContextManager

import ray.train
from ray.train.torch import TorchTrainer

from raydehaze.cluster.group import GroupConfig
from raydehaze.cluster.internals import memory_storage
from raydehaze.cluster.reports import Sender, relay
from raydehaze.cluster.resources import Workers
from raydehaze.cluster.session import is_embedded
from raydehaze.cluster.watch import watching
from raydehaze.cluster.worker import fit_in_group
from raydehaze.environment import environment
from raydehaze.errors import RunError, last_line
from raydehaze.training.checkpoints import Checkpoints
from raydehaze.training.job import Job, Outcome, Report, Tracker

STOP_SECONDS = 60  # For the step in hand and a last checkpoint.


def train_on_cluster(
    job: Job, workers: Workers, track: Tracker, on_interrupt: Callable[[], None] = lambda: None
) -> Outcome:
    """`track` is called on the driver, so workers need no way to MLflow."""
    endings: list[Outcome | RunError] = []

    def receive(message: Report | Outcome | RunError) -> bool | None:
        if isinstance(message, Report):
            watch.heard()
            return track(message)
        endings.append(message)
        return None

    checkpoints = Checkpoints(job.folder)
    with train_settings(), watching(workers) as watch, relay(receive) as sender:
        while not endings:
            job.require_lease()
            before = checkpoints.newest()
            fitting = in_background(_trainer(job, workers, sender).fit)
            try:
                fitting.result()
                break
            except ray.train.TrainingFailedError as error:
                # A long run on spot nodes loses many workers. Only getting nowhere ends it.
                if not job.config.cluster.max_failures or checkpoints.newest() == before:
                    raise root_cause(error) from None
            except KeyboardInterrupt:
                sender.call_stop()
                on_interrupt()
                futures.wait([fitting], STOP_SECONDS * sender.has_sent())
                raise
    if isinstance(endings[-1], RunError):
        raise endings[-1]
    return endings[-1]


def train_settings() -> AbstractContextManager[None]:
    return environment(
        RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.5",  # Also how often it takes a report.
        RAY_TRAIN_ENABLE_STATE_TRACKING=str(int(not is_embedded())),  # For the dashboard.
    )


def in_background(fit: Callable[[], object]) -> futures.Future[object]:
    """On the main thread, Ray Train takes Ctrl-C and ends the workers with nothing saved."""
    result = futures.Future[object]()

    def run() -> None:
        try:
            result.set_result(fit())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # An executor's would hold up the exit.
    return result


def _trainer(job: Job, workers: Workers, sender: Sender) -> TorchTrainer:
    def train_loop() -> None:
        fit_in_group(job, workers, sender)

    is_elastic = workers.least < workers.count
    return TorchTrainer(
        train_loop,
        torch_config=GroupConfig(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=(workers.least, workers.count) if is_elastic else workers.count,
            use_gpu=workers.use_gpu,
            resources_per_worker=workers.resources,
            # Growing restarts from the last checkpoint, so it waits until one is stored.
            elastic_resize_monitor_interval_s=60 * job.config.train.checkpoint_minutes + 120,
        ),
        # Ray restarts lost workers, and the loop finds its own checkpoint.
        run_config=ray.train.RunConfig(
            name=f"{job.folder.name}-{uuid.uuid4().hex[:8]}",
            failure_config=ray.train.FailureConfig(job.config.cluster.max_failures),
            # Ray's other processes keep its 15, or each of their timers would hold up a step.
            worker_runtime_env={"env_vars": {"RAY_worker_niceness": "0"}},
            **memory_storage(),
        ),
    )


def root_cause(error: Exception) -> RunError:
    cause = next(iter(getattr(error, "worker_failures", {}).values()), error)
    return RunError(f"A worker failed: {last_line(cause)}\n\n{cause}")
