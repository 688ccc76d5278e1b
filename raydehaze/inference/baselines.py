"""Models that need no training, to compare trained ones with."""

import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.guided import guided_filter
from raydehaze.inference.model import Model


class Unchanged(Model):
    def predict(self, hazy: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        return hazy


class DarkChannelPrior(Model):
    """He, Sun and Tang (2009) with their prior, and a guided filter in place of matting."""

    PATCH, BRIGHTEST_SHARE, HAZE_REMOVED, LEAST_TRANSMISSION = 15, 0.001, 0.95, 0.1
    RADIUS, REGULARISER = 32, 1e-2

    def predict(self, hazy: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        dark = self._dark_channel(hazy).flatten(1)
        count = max(1, int(self.BRIGHTEST_SHARE * dark.shape[1]))
        haziest = dark >= dark.topk(count).values[:, -1:]  # With all ties, so that devices agree.
        airlight = (hazy.flatten(2) * haziest[:, None]).sum(2) / haziest.sum(1, keepdim=True)
        airlight = airlight.clamp_min(1e-3)[..., None, None]
        rough = 1 - self.HAZE_REMOVED * self._dark_channel(hazy / airlight)
        smooth = guided_filter(hazy.mean(1, keepdim=True), rough, self.RADIUS, self.REGULARISER)
        return torch.addcdiv(airlight, hazy - airlight, smooth.clamp_min(self.LEAST_TRANSMISSION))

    def _dark_channel(self, images: Tensor) -> Tensor:
        negated, reach = -images.amin(1, keepdim=True), self.PATCH // 2
        rows = functional.max_pool2d(negated, (self.PATCH, 1), 1, (reach, 0))
        return -functional.max_pool2d(rows, (1, self.PATCH), 1, (0, reach))


BASELINES: dict[str, type[Model]] = {"hazy": Unchanged, "dcp": DarkChannelPrior}
