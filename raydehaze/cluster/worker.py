"""What runs in a training worker's process."""

import gc
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from ray.train.torch import get_device

from raydehaze.cluster.data import node_cache, stream_batches
from raydehaze.cluster.reports import RELAY_SECONDS, Sender
from raydehaze.cluster.resources import Workers
from raydehaze.data.feed import Batch, Feed
from raydehaze.storage.remote import expect_outages
from raydehaze.training.job import Job, Outcome, Report, Tracker
from raydehaze.training.loop import DivergedError, fit
from raydehaze.training.runtime import Runtime


class RayRuntime(Runtime):
    def __init__(self, device: torch.device, readers: int) -> None:
        super().__init__(device)
        self._readers = readers

    def batches(self, feed: Feed, start: int, stop: int | None) -> Iterator[Batch]:
        return stream_batches(feed, start, stop, self._readers)


def run_here[T](work: Callable[[str, Tracker], T], workers: Workers, track: Tracker) -> T:
    """`work(device, track)` in this process, which Ray started for it as the only worker."""
    _dedicate_process(workers.threads)
    return work("cuda" if workers.use_gpu else "cpu", track)


def fit_alone(job: Job, device: str, track: Tracker) -> Outcome:
    return fit(_with_cache(job), Runtime(device), track)


def fit_in_group(job: Job, workers: Workers, driver: Sender) -> None:
    _dedicate_process(workers.threads)
    gc.freeze()  # Or each full collection would walk all that was imported.
    runtime, last_sent = RayRuntime(get_device(), workers.readers), 0.0
    if workers.use_gpu:
        torch.cuda.set_device(runtime.device)  # NCCL exchanges objects through the current one.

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
    return replace(job, data=job.data.with_cache(cache))


def _dedicate_process(threads: int) -> None:
    torch.set_num_threads(threads)
    expect_outages()
