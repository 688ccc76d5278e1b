"""What `check` finds out on one node, by comparing it with the driver."""

import platform
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata

import torch

from raydehaze.cluster.access import access_fault
from raydehaze.errors import RunError, UserError, last_line, redact
from raydehaze.inference.compute import Compute, gpu_fault
from raydehaze.layers.kernels import can_compile
from raydehaze.results import Finding
from raydehaze.runs.record import code_version
from raydehaze.storage.location import Location
from raydehaze.training.rehearsal import TOLERANCE, difference, rehearse

_PACKAGES = ("torch", "ray", "numpy", "pillow", "pyarrow", "s3fs")


def versions() -> dict[str, str]:
    own = {"Python": platform.python_version(), "raydehaze": code_version()["code_hash"][:8]}
    return own | {name: metadata.version(name) for name in _PACKAGES}


def finding(place: str, name: str, look: Callable[[], str]) -> Finding:
    """`look` says what it found, or raises an error that names the fix."""
    try:
        return Finding(place=place, check=name, passed=True, detail=redact(look()))
    except (UserError, RunError) as error:
        return Finding(place=place, check=name, passed=False, detail=redact(error))


@dataclass(frozen=True)
class NodeCheck:
    versions: dict[str, str]  # The driver's.
    files: list[Location]
    storage: Location | None  # None if the driver itself cannot use it.
    curves: dict[str, list[float]]  # Of the driver's CPU, in fp32.
    gpus: dict[str, int]  # How many to try, by the id of each node that can hold a worker.
    precision: str

    def __call__(self, node: str, place: str) -> list[Finding]:
        found = [finding(place, "versions", self._versions)]
        if self.storage:
            found.append(finding(place, "storage", self._storage))
        if node in self.gpus:
            found.append(device := finding(place, "device", lambda: _device(self.gpus[node])))
            if device["passed"]:
                found += self._steps(place, "cuda" if self.gpus[node] else "cpu")
        return found

    def _versions(self) -> str:
        own = versions()
        if unlike := [n for n in own if own[n].split(".")[:2] != self.versions[n].split(".")[:2]]:
            listed = ", ".join(f"{n} {own[n]} (the driver has {self.versions[n]})" for n in unlike)
            raise UserError(f"It has {listed}. Install the same versions on every node.")
        return ", ".join(f"{name} {version}" for name, version in own.items())

    def _storage(self) -> str:
        if fault := access_fault(self.files, self.storage):
            raise UserError(fault)
        return f"It reads and writes {self.storage}"

    def _steps(self, place: str, device: str) -> Iterator[Finding]:
        fix = "Try train.precision=fp32. If this fails on one node only, replace that node."
        try:
            curves = rehearse(device, self.precision)
        except Exception as error:  # Drivers, compilers and kernels have no error in common.
            detail = f"{redact(last_line(error))} {fix}"
            yield Finding(place=place, check="training", passed=False, detail=detail)
            return
        for network, curve in curves.items():
            gap = difference(curve, self.curves[network])
            detail = f"In {len(curve)} steps, its loss differs from the CPU's by {gap:.2%}"
            detail += "" if gap <= TOLERANCE else f", and {TOLERANCE:.0%} is the limit. {fix}"
            yield Finding(place=place, check=network, passed=gap <= TOLERANCE, detail=detail)


def _device(gpus: int) -> str:
    if not gpus:
        return f"CPU, {Compute.choose('cpu').precision}"
    for index in range(gpus):
        if fault := gpu_fault(index):
            raise UserError(f"GPU {index}, with {_driver()}: {fault}")
    compute, name = Compute.choose("cuda"), torch.cuda.get_device_name()
    slow = ". Without gcc, Python's headers and an A100 or newer, it runs slower kernels"
    return f"{gpus} x {name}, {_driver()}, {compute.precision}" + slow * (
        not can_compile(compute.device)
    )


def _driver() -> str:
    if not shutil.which("nvidia-smi"):
        return "no nvidia-smi"
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader", "--id=0"]
    return f"driver {subprocess.run(query, capture_output=True, text=True).stdout.strip()}"
