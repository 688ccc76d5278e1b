"""Networks for the preset `custom` that stand in for a GPU's time, and for luck."""

import time

import torch
from torch import Tensor, nn


class Sleeper(nn.Conv2d):
    """It takes as long as a GPU's step would, and leaves the CPU free as a GPU does."""

    size_multiple = 1

    def __init__(self, seconds: float) -> None:
        super().__init__(3, 3, 1)
        self.seconds = seconds

    def forward(self, hazy: Tensor) -> Tensor:
        if self.training:
            time.sleep(self.seconds)
        return hazy + self.get_parameter("bias")[0]


class Salted(nn.Sequential):
    """`salt` changes its first weights, and nothing else."""

    def __init__(self, salt: int) -> None:
        torch.manual_seed(hash((torch.initial_seed(), salt)) % 2**32)
        super().__init__(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 3, 1))
