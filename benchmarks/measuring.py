"""Takes times and memory, and prints each figure as a row of one Markdown table."""

import contextlib
import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import torch

Work = Callable[[], object]
PROGRAM = (sys.executable, "-m", "raydehaze")
HEADER = "| Work | Measured | Target |\n|---|---|---|"
missed: list[str] = []
_GPU_WARM_UP = 5  # Graphs are recorded in these calls.


@dataclass(frozen=True)
class Usage:
    seconds: float
    gigabytes: float  # The peak: on the GPU, or else of the process and all that it starts.


def seconds_of(work: Work, repeats: int, warm_up: int = 1) -> list[float]:
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return times[warm_up:]


def _measure(make: Callable[[], Work], repeats: int) -> tuple[list[float], float]:
    times = seconds_of(make(), repeats, _GPU_WARM_UP if torch.cuda.is_available() else 1)
    if torch.cuda.is_available():
        return times, torch.cuda.max_memory_allocated() / 1e9
    return times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def race(
    contenders: Mapping[str, Callable[[], Work]], rounds: int, repeats: int
) -> dict[str, Usage]:
    """Medians. Apart, no contender gains from another's caches or allocator settings."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    peaks = {}
    for _ in range(rounds):
        for name, make in contenders.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds, peaks[name] = process.submit(_measure, make, repeats).result()
            times[name] += seconds
    return {name: Usage(statistics.median(times[name]), peaks[name]) for name in contenders}


def verb(*arguments: object) -> tuple[dict[str, Any], float]:
    """A command's result, and its seconds from launch to exit."""
    began = time.perf_counter()
    done = subprocess.run(
        [*PROGRAM, *map(str, arguments), "--json"], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout), time.perf_counter() - began


@contextlib.contextmanager
def fresh_home() -> Iterator[Path]:
    """An empty folder. The commands' state is in it, and no service is named."""
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ):
        os.environ["RAYDEHAZE_HOME"] = f"{scratch}/home"
        for service in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
            os.environ.pop(service, None)
        yield Path(scratch)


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


def figure(label: str, value: float, unit: str, target: str = "") -> None:
    form = ".2f" if unit == " dB" else ".3g"
    print(f"| {label} | {value:{form if value < 999 else ',.0f'}}{unit} | {target} |", flush=True)


def at_least(label: str, value: float, target: float, unit: str) -> None:
    _judged(label, value, unit, f"{target:g}{unit}", value >= target)


def at_most(label: str, value: float, limit: float, unit: str) -> None:
    _judged(label, value, unit, f"at most {limit:g}{unit}", value <= limit)


def _judged(label: str, value: float, unit: str, target: str, met: bool) -> None:
    figure(label, value, unit, f"{target}: {'met' if met else 'MISSED'}")
    missed.extend([label] * (not met))
