"""Models that need no training, to compare trained ones with."""

from torch import Tensor

from raydehaze.models.base import Model


class Unchanged(Model):
    def predict(self, hazy: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        return hazy


BASELINES: dict[str, type[Model]] = {"hazy": Unchanged}
