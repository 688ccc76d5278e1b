"""Where the loop runs: its rank, its device, its batches and its peers."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, distributed

from raydehaze.data.feed import Batch, Feed
from raydehaze.training.job import Report


class Runtime:
    """Reads batches in this process. Its peers are those of torch's process group, if any."""

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        grouped = distributed.is_initialized()
        self.rank = distributed.get_rank() if grouped else 0
        self.world_size = distributed.get_world_size() if grouped else 1

    def batches(self, feed: Feed, start: int, stop: int | None) -> Iterator[Batch]:
        """One batch a step from `start` on, up to `stop` if the run's length is known."""
        steps = itertools.count(start) if stop is None else range(start, stop)
        return (feed.load([step]) for step in steps)

    def report(self, report: Report, seconds: float) -> None:
        """Tell whatever runs the loop. All ranks call it, with equal `seconds`."""

    def sum(self, values: Tensor) -> Tensor:
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values

    def largest(self, *values: float) -> list[float]:
        """Of each value, over the ranks. It goes from host to host, so no device is waited for."""
        own = np.array(values, np.float64)
        if self.world_size > 1:
            distributed.all_reduce(torch.from_numpy(own), distributed.ReduceOp.MAX)
        return own.tolist()

    @torch.no_grad()
    def copy_from_leader(self, tensors: list[Tensor]) -> None:
        if self.world_size > 1 and tensors:
            distributed.broadcast(flat := torch.cat([each.flatten() for each in tensors]), 0)
            parts = flat.split([each.numel() for each in tensors])
            for tensor, part in zip(tensors, parts, strict=True):
                tensor.copy_(part.view(tensor.shape))

    def gather[T](self, items: list[T]) -> list[T]:
        if self.world_size == 1:
            return items
        gathered: list[list[T]] = [[] for _ in range(self.world_size)]
        distributed.all_gather_object(gathered, items)
        return [item for part in gathered for item in part]
