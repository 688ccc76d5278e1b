"""Counts what would make the host wait for a GPU, while the work runs on the CPU."""

import contextlib

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

_MOST_ON_THE_HOST = 8  # A shape or a few settings. All else would be on the device.
_COPIES = {"tolist", "numpy", "cpu", "__array__"}
_READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class _Operations(TorchDispatchMode):
    def __init__(self, reads):
        super().__init__()
        self._reads, self._derived = reads, WeakIdKeyDictionary()

    def on_device(self, value):
        is_tensor = isinstance(value, torch.Tensor)
        return is_tensor and (value.numel() > _MOST_ON_THE_HOST or value in self._derived)

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result, given = operation(*arguments, **options or {}), tree_leaves((arguments, options))
        if any(map(self.on_device, given)):
            tensors = (each for each in tree_leaves(result) if isinstance(each, torch.Tensor))
            self._derived.update(dict.fromkeys(tensors))
            if "index" in operation.__name__:  # Only a mask's count must be read.
                if any(getattr(each, "dtype", None) == torch.bool for each in given):
                    self._reads.append(str(operation))
            elif _READS & set(operation.tags):
                self._reads.append(str(operation))
        return result


class _Copies(TorchFunctionMode):
    def __init__(self, reads, on_device):
        super().__init__()
        self._reads, self._on_device = reads, on_device

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function.__name__ in _COPIES and self._on_device(arguments[0]):
            self._reads.append(function.__name__)
        return function(*arguments, **options or {})


@contextlib.contextmanager
def device_reads():
    """A list that grows by each read in this thread."""
    reads = []
    with _Operations(reads) as operations, _Copies(reads, operations.on_device):
        yield reads
