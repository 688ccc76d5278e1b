"""Triton kernels for the layers that CUDA's libraries run slowly in channels-last.

Import its modules only after `wants_gpu_kernels`: a CPU build of torch comes without Triton.
"""

import importlib.util
import os
import shutil
import sysconfig
from pathlib import Path

import torch
from torch import Tensor

# Triton builds its launcher with a C compiler and Python's headers, which slim images leave out.
_HAS_HEADERS = Path(sysconfig.get_path("include"), "Python.h").is_file()
_HAS_C = _HAS_HEADERS and bool(shutil.which(os.environ.get("CC", "gcc")))
_HAS_TRITON = _HAS_C and bool(importlib.util.find_spec("triton"))
_LEAST_VALUES = 1 << 18  # Less is quick anyway, so small models never wait for a compiler.
_MOST_VALUES = 1 << 30  # Offsets have 32 bits.


def can_compile(device: torch.device) -> bool:
    """Whether `torch.compile` works for the device and, on a GPU, our kernels."""
    if device.type == "cuda":  # Triton no longer supports cards older than the A100.
        return _HAS_TRITON and torch.cuda.get_device_capability(device)[0] >= 8
    return _HAS_HEADERS and bool(shutil.which(os.environ.get("CXX", "g++")))


def wants_gpu_kernels(features: Tensor) -> bool:
    """Only in half precision, so that fp32 remains torch's own answer to check against."""
    if not (features.is_cuda and features.element_size() == 2):
        return False
    is_able = torch.compiler.is_compiling() or can_compile(features.device)
    return is_able and _LEAST_VALUES <= features.numel() <= _MOST_VALUES
