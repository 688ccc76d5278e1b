"""What runs in a training worker's process."""

import gc
import time
from collections.abc import Iterator
from dataclasses import replace

import ray.train
import torch
from ray.train.torch import get_device

from raydehaze.cluster.data import node_cache, stream_batches
from raydehaze.cluster.reports import RELAY_SECONDS, Sender
from raydehaze.cluster.resources import Workers
from raydehaze.data.feed import Batch, Feed
from raydehaze.errors import RunError
from raydehaze.storage.remote import expect_outages
from raydehaze.training.job import Job, Outcome, Report, Tracker
from raydehaze.training.loop import DivergedError, fit
from raydehaze.training.runtime import Runtime

_SECONDS_BETWEEN_REPORTS = 5


class RayRuntime(Runtime):
    def __init__(self, device: torch.device, readers: int, driver: Sender) -> None:
        super().__init__(device)
        self._readers, self._driver, self._next_report = readers, driver, 0.0

    def batches(self, feed: Feed, start: int, stop: int | None) -> Iterator[Batch]:
        return stream_batches(feed, start, stop, self._readers, self._driver)

    def report(self, report: Report, seconds: float) -> None:
        # Ray Train holds all ranks until it has taken their last report, so they are kept apart.
        if report.validated or (report.metrics and seconds >= self._next_report):
            self._next_report = seconds + _SECONDS_BETWEEN_REPORTS
            ray.train.report({"step": report.step, **report.metrics})


def take_process(workers: Workers) -> str:
    """Set up this process, which Ray started as a worker, and give the kind of its device."""
    torch.set_num_threads(workers.threads)
    expect_outages()
    return workers.device


def fit_alone(job: Job, device: str, track: Tracker) -> Outcome:
    return fit(_with_cache(job), Runtime(device), track)


def fit_in_group(job: Job, workers: Workers, driver: Sender) -> None:
    take_process(workers)
    gc.freeze()  # Or each full collection would walk all that was imported.
    runtime, last_sent = RayRuntime(get_device(), workers.readers, driver), 0.0
    if runtime.largest(driver.is_unwanted())[0]:
        driver.send_last(RunError("The run was stopped before its workers began."))
        return

    def track(report: Report) -> bool:
        nonlocal last_sent
        if job.validations and report.validated:
            return driver.ask(report)
        is_news = report.metrics or report.note or report.has_checkpoint
        if is_news or time.monotonic() - last_sent > RELAY_SECONDS:
            driver.send(report)
            last_sent = time.monotonic()
        return driver.told_to_stop()

    ending: Outcome | DivergedError
    try:
        with driver.forwarding_warnings():
            ending = fit(_with_cache(job), runtime, track)
    except DivergedError as error:  # Raised by all ranks at once, and a restart would repeat it.
        ending = error
    if runtime.rank == 0:
        driver.send_last(ending)


def _with_cache(job: Job) -> Job:
    cache = node_cache(job.config.cluster.cache_gb)
    return replace(job, data=job.data.with_cache(cache))
