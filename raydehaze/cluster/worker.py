"""What runs in a training worker's process."""

import gc
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

import ray
import ray.train
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, get_device

from raydehaze.cluster.feed import node_cache, stream_batches
from raydehaze.cluster.mailbox import RELAY_SECONDS, Sender
from raydehaze.cluster.resources import Workers
from raydehaze.data.feed import Batch, Feed
from raydehaze.outages import PATIENCE_SECONDS
from raydehaze.s3 import expect_outages
from raydehaze.training.job import Job, Outcome, Report, Tracker
from raydehaze.training.loop import DivergedError, fit
from raydehaze.training.runtime import Runtime

T = TypeVar("T")

_PEER_TIMEOUT = timedelta(seconds=1.5 * PATIENCE_SECONDS)  # A peer may be waiting for storage.


class RayRuntime(Runtime):
    def __init__(self, device: torch.device, readers: int) -> None:
        super().__init__(device)
        self._readers = readers

    def batches(self, feed: Feed, start: int, stop: int | None) -> Iterator[Batch]:
        return stream_batches(feed, start, stop, self._readers)


def run_here(work: Callable[[str, Tracker], T], workers: Workers, track: Tracker) -> T:
    """`work(device, track)` in this process, which Ray started for it as the only worker."""
    _dedicate_process(workers.threads)
    return work("cuda" if workers.use_gpu else "cpu", track)


def fit_alone(job: Job, device: str, track: Tracker) -> Outcome:
    return fit(_with_cache(job), Runtime(device), track)


def fit_in_group(job: Job, workers: Workers, driver: Sender) -> None:
    _dedicate_process(workers.threads)
    gc.freeze()  # Or each full collection would walk all that was imported.
    runtime, last_sent = RayRuntime(get_device(), workers.readers), 0.0

    def track(report: Report) -> bool:
        nonlocal last_sent
        if job.validations and report.validated:
            return driver.ask(report)
        if report.metrics or report.note or time.monotonic() - last_sent > RELAY_SECONDS:
            driver.send(report)
            last_sent = time.monotonic()
        return driver.told_to_stop()

    ending: Outcome | DivergedError
    try:
        ending = fit(_with_cache(job), runtime, track)
    except DivergedError as error:  # Raised by all ranks at once, and a restart would repeat it.
        ending = error
    if runtime.rank == 0:
        driver.send_last(ending)


def _with_cache(job: Job) -> Job:
    cache = node_cache(job.config.cluster.cache_gb)
    return replace(job, dataset=replace(job.dataset, cache=cache))


def _dedicate_process(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = True
    expect_outages()


@dataclass
class GroupConfig(TorchConfig):
    """Ranks meet at rank 0's own address. Left to itself, torch listens on all interfaces."""

    @property
    def backend_cls(self) -> type:
        return _GroupBackend


class _GroupBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: GroupConfig) -> None:
        on_gpus = worker_group.get_resources_per_worker().get("GPU", 0) > 0
        meeting = worker_group.execute_single(0, _listen)
        worker_group.execute(_join_group, "nccl" if on_gpus else "gloo", *meeting)


def _listen() -> tuple[str, int, int]:
    host = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, 0), family=family)
    return host, listener.getsockname()[1], listener.detach()


def _join_group(backend: str, host: str, port: int, descriptor: int) -> None:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    store = torch.distributed.TCPStore(
        host, port, size, rank == 0, master_listen_fd=descriptor if rank == 0 else None
    )
    torch.distributed.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=_PEER_TIMEOUT
    )
