"""Averages the steps between two points of the training curves."""

import time

from raydehaze.evaluation.metrics import mean_scores


class Meter:
    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self._steps: list[dict[str, float]] = []
        self._waited = self._worked = self._began = self._arrived = 0.0

    def step_begins(self) -> None:
        self._began = time.perf_counter()

    def batch_arrives(self) -> None:
        self._arrived = time.perf_counter()

    def step_ends(self, metrics: dict[str, float] | None) -> None:
        self._waited += self._arrived - self._began
        self._worked += time.perf_counter() - self._arrived
        self._steps.append({"skipped_share": float(metrics is None), **(metrics or {})})

    def read(self) -> dict[str, float]:
        """The means since the last reading."""
        seconds = self._waited + self._worked
        means = mean_scores(self._steps) | {
            "samples_per_second": len(self._steps) * self._batch_size / seconds,
            "data_wait_share": self._waited / seconds,
        }
        self._steps, self._waited, self._worked = [], 0.0, 0.0
        return means
