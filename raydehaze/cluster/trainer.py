"""Runs the loop under Ray Train, and relays its reports to the driver."""

import signal
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import ray
import ray.train
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from raydehaze.cluster.data import stream_batches
from raydehaze.cluster.mailbox import RELAY_SECONDS, ask, relay
from raydehaze.cluster.resources import Workers
from raydehaze.cluster.session import is_embedded
from raydehaze.data.feed import Batch, Feed
from raydehaze.errors import RunError
from raydehaze.training.job import Job, Outcome, Report, Tracker
from raydehaze.training.loop import fit
from raydehaze.training.runtime import Runtime, keep_freed_memory

T = TypeVar("T")


class RayRuntime(Runtime):
    def batches(self, feed: Feed, start: int, stop: int | None) -> Iterator[Batch]:
        return stream_batches(feed, start, stop)


def train_on_cluster(job: Job, workers: Workers, track: Tracker) -> Outcome:
    """`track` is called on the driver, so workers need no way to MLflow."""
    endings: list[Outcome | RunError] = []

    def receive(letter: Report | Outcome | RunError) -> bool | None:
        if isinstance(letter, Report):
            return track(letter)
        endings.append(letter)
        return None

    with tempfile.TemporaryDirectory() as scratch, relay(receive) as mailbox:
        trainer = TorchTrainer(
            _work,
            train_loop_config={"job": job, "threads": workers.threads, "mailbox": mailbox},
            torch_config=_FileRendezvous(folder=scratch) if is_embedded() else TorchConfig(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers.count,
                use_gpu=workers.use_gpu,
                resources_per_worker={"CPU": workers.reserved_cpus, "GPU": workers.reserved_gpus},
            ),
            # Ray restarts lost workers, and the loop finds its own checkpoint.
            run_config=ray.train.RunConfig(
                name="ray",
                storage_path=job.folder.path,
                storage_filesystem=job.folder.filesystem,
                failure_config=ray.train.FailureConfig(job.config.cluster.max_failures),
            ),
        )
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit()
        except SystemExit:  # How Ray Train ends after Ctrl-C.
            raise KeyboardInterrupt from None
        except ray.train.TrainingFailedError as error:
            cause = next(iter(getattr(error, "worker_failures", {}).values()), error)
            root = str(cause).strip().splitlines()[-1:]
            raise RunError(f"A worker failed: {''.join(root)}\n\n{cause}") from None
        finally:
            if signal.getsignal(signal.SIGINT) is not on_interrupt:  # Ray leaves its own behind.
                signal.signal(signal.SIGINT, on_interrupt)
    if not endings:
        raise RunError("Ray Train stopped the run before its end. Rerun it by name to resume.")
    if isinstance(endings[-1], RunError):
        raise endings[-1]
    return endings[-1]


def run_here(work: Callable[[str, Tracker], T], workers: Workers, track: Tracker) -> T:
    """`work(device, track)` in this process, which Ray started for it as the only worker."""
    _dedicate_process(workers.threads)
    return work("cuda" if workers.use_gpu else "cpu", track)


def fit_alone(job: Job, device: str, track: Tracker) -> Outcome:
    return fit(job, Runtime(device), track)


def _dedicate_process(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = True
    keep_freed_memory()


def _work(arguments: dict[str, Any]) -> None:
    _dedicate_process(arguments["threads"])
    runtime, job, mailbox = RayRuntime(get_device()), arguments["job"], arguments["mailbox"]
    last_sent = 0.0

    def track(report: Report) -> bool:
        nonlocal last_sent
        if job.validations and report.validated:
            return ask(mailbox, report)
        if report.metrics or time.monotonic() - last_sent > RELAY_SECONDS:
            mailbox.put.remote(report)
            last_sent = time.monotonic()
        return False

    ending: Outcome | RunError
    try:
        ending = fit(job, runtime, track)
    except RunError as error:  # Raised by all ranks at once, and a restart would repeat it.
        ending = error
    if runtime.rank == 0:
        ray.get(mailbox.put.remote(ending))


@dataclass
class _FileRendezvous(TorchConfig):
    """Ranks on one machine meet in a file. Torch's TCP store would listen on all interfaces."""

    folder: str = ""

    @property
    def backend_cls(self) -> type:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: _FileRendezvous) -> None:
        on_gpus = worker_group.get_resources_per_worker().get("GPU", 0) > 0
        worker_group.execute(
            _join_group,
            "nccl" if on_gpus else "gloo",
            f"file://{backend_config.folder}/{uuid.uuid4().hex}",
        )


def _join_group(backend: str, address: str) -> None:
    context = ray.train.get_context()
    torch.distributed.init_process_group(
        backend, address, rank=context.get_world_rank(), world_size=context.get_world_size()
    )
