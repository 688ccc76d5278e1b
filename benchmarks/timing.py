"""What the benchmarks share: medians, taken in turns, each contender in a process of its own."""

import contextlib
import multiprocessing
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import psutil
import torch

Work = Callable[[], object]


def seconds_of(work: Work, repeats: int, warm_up: int = 1) -> list[float]:
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return times[warm_up:]


def _measure(make: Callable[[], Work], repeats: int) -> list[float]:
    return seconds_of(make(), repeats)


def race(
    contenders: Mapping[str, Callable[[], Work]], rounds: int, repeats: int
) -> dict[str, float]:
    """Median seconds. Apart, no contender gains from another's caches or allocator settings."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, make in contenders.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                times[name] += process.submit(_measure, make, repeats).result()
    return {name: statistics.median(each) for name, each in times.items()}


def verdict(label: str, value: float, target: float, unit: str) -> bool:
    met = value >= target
    print(f"{label}: {value:.1f}{unit}, target {target:g}{unit}: {'met' if met else 'MISSED'}")
    return met


def ceiling(label: str, value: float, limit: float, unit: str) -> bool:
    met = value <= limit
    print(f"{label}: {value:.2f}{unit}, at most {limit:g}{unit}: {'met' if met else 'MISSED'}")
    return met


@dataclass(frozen=True)
class Usage:
    seconds: float
    gigabytes: float  # The peak, of the command and all that it starts.


def watch(command: Sequence[object]) -> Usage:
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            # Several processes share pages, and only the slower measure counts those once.
            sizes = (
                p.memory_full_info().pss if family[1:] else p.memory_info().rss for p in family
            )
            peak = max(peak, sum(sizes))
            time.sleep(1 if family[1:] else 0.02)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return Usage(time.perf_counter() - start, peak / 1e9)
