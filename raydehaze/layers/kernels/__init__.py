"""Triton kernels for the layers that CUDA's libraries run slowly in channels-last.

Import its modules only after `wants_gpu_kernels`: a CPU build of torch comes without Triton.
"""

import importlib.util
import shutil
import sysconfig
from pathlib import Path

from torch import Tensor

# Triton builds its launcher with a C compiler and Python's headers, which slim images leave out.
_HAS_HEADERS = Path(sysconfig.get_path("include"), "Python.h").is_file()
HAS_TRITON = bool(importlib.util.find_spec("triton") and shutil.which("gcc") and _HAS_HEADERS)
_LEAST_VALUES = 1 << 18  # Less is quick anyway, so small models never wait for a compiler.
_MOST_VALUES = 1 << 30  # Offsets have 32 bits.


def wants_gpu_kernels(features: Tensor) -> bool:
    """Only in half precision, so that fp32 remains torch's own answer to check against."""
    is_able = features.is_cuda and HAS_TRITON and features.element_size() == 2
    return is_able and _LEAST_VALUES <= features.numel() <= _MOST_VALUES
