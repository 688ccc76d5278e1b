"""The optimisers of a network's weights."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from raydehaze.config.schema import TrainConfig
from raydehaze.inference.compute import Compute
from raydehaze.layers.replay import Replay
from raydehaze.networks.recipe import Recipe
from raydehaze.training.muon import Muon, mixes_channels

type Optimisers = dict[str, torch.optim.Optimizer]  # By their names in a checkpoint.


def build_optimisers(
    weights: list[nn.Parameter], recipe: Recipe, train: TrainConfig, compute: Compute, replays: bool
) -> Optimisers:
    chosen: Optimisers = {}
    ratios = recipe.lr_ratios()

    def groups(members: list[nn.Parameter]) -> list[dict[str, Any]]:
        by_ratio = defaultdict[float, list[nn.Parameter]](list)
        for weight in members:
            by_ratio[ratios.get(weight, 1)].append(weight)
        return [{"params": each, "lr_ratio": ratio} for ratio, each in by_ratio.items()]

    if train.optimiser == "muon" and (matrices := list(filter(mixes_channels, weights))):
        weights = [weight for weight in weights if not mixes_channels(weight)]
        dtype = torch.bfloat16 if compute.precision == "bf16" else torch.float32
        chosen["muon"] = Muon(
            groups(matrices), train.lr, train.weight_decay, dtype, Replay() if replays else None
        )
    if weights:
        chosen["optimiser"] = torch.optim.AdamW(
            groups(weights), train.lr, weight_decay=train.weight_decay, fused=True
        )
    return chosen


def step_if_finite(optimisers: Optimisers, rate: float, is_finite: Tensor) -> None:
    """The device itself skips the step, by the attribute that `GradScaler` sets."""
    for optimiser in optimisers.values():
        for group in optimiser.param_groups:
            group["lr"] = rate * group.get("lr_ratio", 1)  # Early checkpoints have none.
        optimiser.found_inf = (~is_finite).float()  # type: ignore[attr-defined]
        optimiser.step()
