"""Scales the loss, so that small gradients survive fp16.

Torch's `GradScaler` waits for the device before each step of an optimiser that is not fused.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

_FIRST, _MOST = 2.0**14, 2.0**24
_GROWTH = 2 ** (1 / 500)  # It finds the limit again, and loses a step, once in 500.


class LossScale:
    def __init__(self, device: torch.device, enabled: bool) -> None:
        self._factor, self._enabled = torch.full([], _FIRST, device=device), enabled

    def scale(self, loss: Tensor) -> Tensor:
        return loss * self._factor if self._enabled else loss

    def unscale(self, weights: list[nn.Parameter]) -> None:
        if self._enabled:
            gradients = [weight.grad for weight in weights if weight.grad is not None]
            torch._foreach_mul_(gradients, 1 / self._factor)

    def update(self, is_finite: Tensor) -> None:
        if self._enabled:
            self._factor.mul_(0.5 + is_finite * (_GROWTH - 0.5)).clamp_(1, _MOST)

    def state_dict(self) -> dict[str, Tensor]:
        return {"loss_scale": self._factor} if self._enabled else {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if "loss_scale" in state:  # A run may go on in another precision.
            self._factor.copy_(state["loss_scale"])
