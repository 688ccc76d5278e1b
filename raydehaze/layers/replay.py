"""Repeats work on a GPU as one CUDA graph.

A pass is thousands of short kernels, and a GPU finishes each before Python can start the next.
"""

import functools
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

_CALLS_BEFORE_RECORDING = 3
_MOST_GRAPHS, _MOST_COUNTED = 2, 64
_MOST_PIXELS = 1 << 19  # A larger image keeps the GPU busy anyway.


class _Graph[T]:
    def __init__(self, work: Callable[..., T], inputs: Sequence[Tensor]) -> None:
        self._inputs, self._graph = [each.clone() for each in inputs], torch.cuda.CUDAGraph()
        stream = _recording_stream(inputs[0].device)
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            self._output = work(*self._inputs)

    def __call__(self, inputs: Sequence[Tensor]) -> T:
        for recorded, given in zip(self._inputs, inputs, strict=True):
            recorded.copy_(given)
        self._graph.replay()
        return self._output


class Replay:
    """For one piece of work, which must not read from the GPU or copy to it.

    Weights may change, but only in place. The next call overwrites a result.
    """

    def __init__(self) -> None:
        self._calls = Counter[Hashable]()
        self._graphs: dict[Hashable, _Graph[Any]] = {}
        self._patience = _CALLS_BEFORE_RECORDING

    def __call__[T](self, work: Callable[..., T], *inputs: Tensor) -> T:
        autocasts = torch.is_autocast_enabled("cuda")
        precision = autocasts and torch.get_autocast_dtype("cuda")
        kind = precision, *((each.shape, each.dtype) for each in inputs)
        if graph := self._graphs.get(kind):
            return graph(inputs)
        if len(self._calls) > _MOST_COUNTED:
            self._calls.clear()
        self._calls[kind] += 1
        # Autocast's cached weights would be freed, or grow stale, under a graph.
        with torch.autocast("cuda", enabled=autocasts, cache_enabled=False):
            output = work(*inputs)  # Recording runs nothing, and needs the libraries set up.
            if self._calls[kind] >= self._patience and _has_room(inputs[0].device):
                del self._calls[kind]
                if len(self._graphs) == _MOST_GRAPHS:
                    del self._graphs[next(iter(self._graphs))]
                    self._patience *= 2  # Or many sizes would be recorded over and over.
                self._graphs[kind] = _Graph(work, inputs)
        return output


@functools.cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # Each keeps a workspace for cuBLAS.


def _has_room(device: torch.device) -> bool:
    """A graph keeps its memory to itself, so other work needs as much again."""
    return torch.cuda.mem_get_info(device)[0] > 2 * torch.cuda.memory_reserved(device)


class _ModuleReplay(Replay):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._weights = list(module.parameters())
        self._addresses = [weight.data_ptr() for weight in self._weights]

    def is_stale(self) -> bool:
        return self._addresses != [weight.data_ptr() for weight in self._weights]


_lock = threading.RLock()
_replays = weakref.WeakKeyDictionary[nn.Module, _ModuleReplay]()


def infer(
    module: nn.Module, *inputs: Tensor, through: Callable[..., Tensor] | None = None
) -> Tensor:
    """`module(*inputs)`, or `through(*inputs)`. The first input is NxCxHxW."""
    work, images = through or module, inputs[0]
    if not (images.is_cuda and torch.is_inference_mode_enabled()) or (
        images[:, 0].numel() > _MOST_PIXELS
    ):
        return work(*inputs)
    with _lock, torch.cuda.device(images.device):
        if module not in _replays or _replays[module].is_stale():
            _replays[module] = _ModuleReplay(module)
        return _replays[module](work, *inputs).clone()
