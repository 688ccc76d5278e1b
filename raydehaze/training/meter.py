"""Averages the steps between two points of the training curves, and only then reads the device."""

import math
import time
from dataclasses import dataclass

import torch
from torch import Tensor

from raydehaze.evaluation.metrics import mean_scores
from raydehaze.training.runtime import Runtime


@dataclass(frozen=True)
class StepResult:
    terms: list[str]
    values: Tensor  # On the device: this rank's share of each term, and of the gradient's norm.
    rate: float

    def read(self) -> dict[str, float] | None:
        """For a lone worker."""
        return self.named(self.values.tolist())

    def named(self, values: list[float]) -> dict[str, float] | None:
        """None if the step was not finite, and so was skipped."""
        *means, norm = values
        if not all(map(math.isfinite, values)):
            return None
        metrics = {f"loss/{name}": mean for name, mean in zip(self.terms, means, strict=True)}
        return metrics | {"loss/total": sum(means), "gradient_norm": norm, "lr": self.rate}


class Meter:
    def __init__(self, runtime: Runtime, batch_size: int, skipped_in_a_row: int) -> None:
        self._runtime, self._batch_size = runtime, batch_size
        self.skipped_in_a_row = skipped_in_a_row  # Up to the last reading.
        self._steps: list[StepResult] = []
        self._waited = self._worked = self._began = self._arrived = 0.0

    def step_begins(self) -> None:
        self._began = time.perf_counter()

    def batch_arrives(self) -> None:
        self._arrived = time.perf_counter()

    def step_ends(self, result: StepResult) -> None:
        self._waited += self._arrived - self._began
        self._worked += time.perf_counter() - self._arrived
        self._steps.append(result)

    def read(self) -> dict[str, float]:
        """The means since the last reading. All ranks call it together."""
        began, steps = time.perf_counter(), []
        sums = self._runtime.sum(torch.stack([step.values for step in self._steps])).tolist()
        for metrics in map(StepResult.named, self._steps, sums):
            self.skipped_in_a_row = 0 if metrics else self.skipped_in_a_row + 1
            steps.append({"skipped_share": float(metrics is None), **(metrics or {})})
        seconds = self._waited + self._worked + time.perf_counter() - began
        means = mean_scores(steps) | {
            "samples_per_second": len(steps) * self._batch_size / seconds,
            "data_wait_share": self._waited / seconds,
        }
        self._steps, self._waited, self._worked = [], 0.0, 0.0
        return means
