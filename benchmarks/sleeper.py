"""A network that takes as long as a GPU's step would, and leaves the CPU free as a GPU does."""

import time

from torch import Tensor, nn


class Sleeper(nn.Conv2d):
    size_multiple = 1

    def __init__(self, seconds: float) -> None:
        super().__init__(3, 3, 1)
        self.seconds = seconds

    def forward(self, hazy: Tensor) -> Tensor:
        if self.training:
            time.sleep(self.seconds)
        return hazy + self.get_parameter("bias")[0]
