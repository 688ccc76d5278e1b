"""Muon (Jordan et al. 2024): momentum, made orthogonal, and scaled to take AdamW's learning rate.

Torch's own takes no convolutions, works matrix by matrix, and uses bf16 even where that is slow.
"""

import math
from collections import defaultdict
from typing import Any, cast

import torch
from torch import Tensor

from raydehaze.layers.replay import Replay

_MOMENTUM, _ITERATIONS = 0.95, 5
_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # Takes every singular value to near 1.
_ADAMW_STEP = 0.2  # The usual root mean square of its update.
_LEAST_CHANNELS = 8


def mixes_channels(weight: Tensor) -> bool:
    """Not a norm, a bias, a depthwise kernel, or a layer next to the pixels."""
    return weight.ndim > 1 and min(weight.shape[:2]) >= _LEAST_CHANNELS


class Muon(torch.optim.Optimizer):
    found_inf = torch.zeros([])  # As for a fused optimiser: 1 skips the step, on the device.

    def __init__(
        self,
        groups: list[dict[str, Any]],
        lr: float,
        weight_decay: float,
        dtype: torch.dtype,
        replay: Replay | None = None,
    ) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})
        self._dtype, self._replay = dtype, replay
        self._alike = defaultdict[tuple[int, torch.Size], list[Tensor]](list)
        for number, group in enumerate(self.param_groups):
            for weight in group["params"]:
                self._alike[number, weight.shape].append(weight)
                self.state[weight]["momentum"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        used = ((key, [w for w in each if w.grad is not None]) for key, each in self._alike.items())
        alike = {key: weights for key, weights in used if weights}
        is_taken = self.found_inf == 0
        ahead = [self._look_ahead(weights, is_taken) for weights in alike.values()]
        steps = self._replay(self._updates, *ahead) if self._replay else self._updates(*ahead)
        for ((number, shape), weights), updates in zip(alike.items(), steps, strict=True):
            rate, decay = (self.param_groups[number][name] for name in ("lr", "weight_decay"))
            size = _ADAMW_STEP * math.sqrt(max(updates.shape[1:]))
            if decay:
                torch._foreach_mul_(weights, 1 - rate * decay * is_taken)
            torch._foreach_add_(weights, updates.reshape(-1, *shape).unbind(), alpha=-rate * size)

    def _look_ahead(self, weights: list[Tensor], is_taken: Tensor) -> Tensor:
        """Nesterov's momentum, stacked. Zero for a step that is not taken."""
        gradients = cast(list[Tensor], [weight.grad for weight in weights])
        momenta = [self.state[weight]["momentum"] for weight in weights]
        # A skipped step's gradient is the momentum itself, which leaves that as it is.
        given = torch.stack(gradients).where(is_taken, before := torch.stack(momenta))
        after = before.lerp_(given, 1 - _MOMENTUM)
        torch._foreach_copy_(momenta, after.unbind())
        return given.lerp_(after, _MOMENTUM).mul_(is_taken)

    def _updates(self, *stacks: Tensor) -> list[Tensor]:
        return [_orthogonal(each.flatten(2).to(self._dtype)).to(each.dtype) for each in stacks]


def _orthogonal(matrices: Tensor) -> Tensor:
    """By Newton-Schulz iteration, on a batch."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    linear, cubic, quintic = _POLYNOMIAL
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        higher = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, higher, matrices, beta=linear)
    return matrices
