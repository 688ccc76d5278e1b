"""Keeps torch's threads to the cores that other programs leave free.

They wait for one another thousands of times in a step, so one too many makes it far slower.
"""

import os
import time

import psutil
import torch

_SECONDS_BETWEEN_LOOKS = 2


class ThreadGovernor:
    def __init__(self) -> None:
        self._most, self._last = torch.get_num_threads(), _clocks()

    def adjust(self) -> None:
        if time.monotonic() - self._last[0] >= _SECONDS_BETWEEN_LOOKS:
            before, self._last = self._last, _clocks()
            cores = (self._last[1] - before[1]) / (self._last[0] - before[0])
            torch.set_num_threads(max(1, min(self._most, round(cores))))

    def close(self) -> None:
        torch.set_num_threads(self._most)


def _clocks() -> tuple[float, float]:
    """The time, and the CPU time that was ours or nobody's."""
    now, spent = time.monotonic(), psutil.cpu_times()  # Zeros, in some sandboxes.
    by_others = spent.user + spent.nice + spent.system - time.process_time()
    return now, now * (os.cpu_count() or 1) - by_others
