"""Chooses the device and precision that a network runs in."""

import functools
import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from raydehaze.errors import UserError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_cudnn_lock = threading.RLock()  # Its settings are the whole process's.
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: str  # fp32, bf16 or fp16.

    @classmethod
    def choose(cls, device: str | torch.device = "auto", precision: str = "auto") -> "Compute":
        check_choice(str(device), precision)
        chosen = torch.device(_best_device() if device == "auto" else device)
        if chosen.type == "cuda" and (fault := gpu_fault(chosen.index)):
            raise UserError(f"There is no usable GPU '{device}' here: {fault} Or use the CPU.")
        if chosen.type == "mps" and not torch.backends.mps.is_available():
            raise UserError("The device 'mps' needs a Mac with Apple silicon. Use the CPU.")
        return cls(chosen, _quickest_precision(chosen) if precision == "auto" else precision)

    def __str__(self) -> str:
        return f"{self.device.type} {self.precision}"

    def autocast(self) -> torch.autocast:
        is_half = self.precision != "fp32"
        return torch.autocast(
            self.device.type, _DTYPES[self.precision] if is_half else None, is_half
        )

    @contextmanager
    def without_tf32(self, benchmark: bool = False) -> Iterator[None]:
        """Left to itself, cuDNN keeps only 10 bits of fp32. `benchmark` suits a fixed size."""
        if self.device.type != "cuda":
            yield
            return
        cudnn: Any = torch.backends.cudnn
        with _cudnn_lock, ExitStack() as restore:
            restore.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
            cudnn.benchmark = benchmark
            # Reading `allow_tf32` fails in a program that has set `fp32_precision`.
            if cudnn.conv.fp32_precision == "tf32":
                restore.callback(setattr, cudnn, "allow_tf32", True)
                cudnn.allow_tf32 = False
            yield

    def place[T: nn.Module](self, module: T) -> T:
        layout = getattr(module, "memory_format", torch.channels_last)
        return module.to(self.device, memory_format=layout)  # type: ignore[call-overload]


def check_choice(device: str, precision: str) -> None:
    """Their spelling alone: the device may be another machine's."""
    if precision not in ("auto", *_DTYPES):
        raise UserError(f"The precision must be auto, fp32, bf16 or fp16, not {precision!r}.")
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise UserError(f"The device must be auto, cpu, cuda, cuda:N or mps, not {device!r}.")


def gpu_fault(index: int | None = None) -> str | None:
    """Why torch cannot work on this GPU, with the fix. By default, on the current one."""
    if not torch.backends.cuda.is_built():
        if torch.backends.mps.is_available():
            return "An Apple GPU serves inference alone, with --device mps."
        return f"torch {torch.__version__} is built without CUDA. Install a CUDA build."
    try:
        with warnings.catch_warnings(action="ignore"):  # The error says the same.
            (torch.ones(1, device="cuda" if index is None else f"cuda:{index}") + 1).item()
    except RuntimeError as error:
        cause = re.split(r"\. |\n", str(error).strip())[0]
        if "out of memory" in cause:  # It works, and other jobs have it for now.
            return None
        if index and index >= torch.cuda.device_count():
            return f"Torch sees {torch.cuda.device_count()} GPU(s), counted from 0."
        return (
            f"{cause}. torch {torch.__version__} needs a driver for CUDA {torch.version.cuda}, and "
            "a card that it has kernels for. Update the driver, or install a torch that suits them."
        )
    return None


def gpu_has_failed() -> bool:
    """After an error in a kernel, all of this process's later CUDA calls fail too."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


@functools.cache
def _best_device() -> str:
    if not torch.cuda.is_available():
        return "cpu"
    if fault := gpu_fault():
        _log.warning(f"Using the CPU, because the GPU cannot be used: {fault}")
    return "cpu" if fault else "cuda"


def _quickest_precision(device: torch.device) -> str:
    """Only one that is native: emulated, it is slower than fp32."""
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return "bf16" if generation >= 8 else "fp16" if generation == 7 else "fp32"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"
