"""One optimiser step, with the state that it changes."""

import contextlib
import copy
import functools
import logging
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from raydehaze.config.schema import TrainConfig
from raydehaze.data.feed import Batch
from raydehaze.imaging.tensors import to_tensor
from raydehaze.inference.compute import Compute
from raydehaze.layers.kernels import can_compile
from raydehaze.layers.replay import Replay
from raydehaze.networks.recipe import Recipe
from raydehaze.training import schedule
from raydehaze.training.loss_scale import LossScale
from raydehaze.training.meter import StepResult
from raydehaze.training.optimisers import build_optimisers, step_if_finite
from raydehaze.training.runtime import Runtime

_STEPS_WORTH_COMPILING, _MINUTES_WORTH_COMPILING = 5000, 15
_log = logging.getLogger(__name__)


class Learner:
    def __init__(self, recipe: Recipe, train: TrainConfig, runtime: Runtime) -> None:
        self.recipe, self.train, self.runtime = recipe, train, runtime
        self.compute = Compute.choose(runtime.device, train.precision)
        self.network = self.compute.place(recipe.network).train()
        # Copied before compiling: validation meets many sizes, and each would compile anew.
        self.ema = copy.deepcopy(self.network).requires_grad_(False).eval()
        self._weights = [p for p in self.network.parameters() if p.requires_grad]
        trained = zip(self.ema.parameters(), self.network.parameters(), strict=True)
        self._ema_weights = [mean for mean, weight in trained if weight.requires_grad]
        stored = self.network.state_dict()
        self._buffers = [name for name, _ in self.network.named_buffers() if name in stored]
        replays = runtime.device.type == "cuda" and runtime.world_size == 1 and recipe.replays
        self._replay = Replay() if replays else None
        self._optimisers = build_optimisers(self._weights, recipe, train, self.compute, replays)
        # Gradients are averaged while scaled, so one worker in fp16 makes all of them scale.
        any_fp16 = runtime.largest(self.compute.precision == "fp16")[0]
        self._loss_scale = LossScale(runtime.device, enabled=bool(any_fp16))
        if _compiles(train, runtime.device):
            torch._dynamo.config.recompile_limit = 64  # Each level's shape counts as one.
            for module in self.network.modules():
                if isinstance(module, recipe.repeated_blocks):
                    module.compile(dynamic=False)
        self._parallel: nn.Module = self.network
        if runtime.world_size > 1:
            # Otherwise DDP regroups the gradients after its first step. That reorders a sum of
            # three or more, so a resumed run would round unlike an unbroken one.
            keeps_groups = recipe.skips_weights or runtime.world_size > 2
            self._parallel = DistributedDataParallel(
                self.network, find_unused_parameters=keeps_groups
            )

    def step(self, batch: Batch, step: int, progress: float) -> StepResult:
        """It never waits for the device. All ranks skip a step that is not finite."""
        for optimiser in self._optimisers.values():
            optimiser.zero_grad(set_to_none=not self._replay)  # A graph adds to them in place.
        with self.compute.without_tf32(benchmark=True):
            terms = self._accumulate_gradients(batch)
        self._loss_scale.unscale(self._weights)
        norm = nn.utils.clip_grad_norm_(
            self._weights, self.train.clip_norm or torch.inf, foreach=True
        )
        is_finite, rate = norm.isfinite(), schedule.learning_rate(self.train, progress)
        step_if_finite(self._optimisers, rate, is_finite)
        self._loss_scale.update(is_finite)
        if muon := self._optimisers.get("muon"):  # Its products round by each worker's hardware.
            self.runtime.copy_from_leader([w for each in muon.param_groups for w in each["params"]])
        self._update_ema(1 - schedule.ema_decay(self.train, step), is_finite)
        values = torch.stack([*terms.values(), norm / self.runtime.world_size])
        return StepResult(list(terms), values, rate)

    @torch.no_grad()
    def _update_ema(self, share: float, is_finite: Tensor) -> None:
        torch._foreach_lerp_(self._ema_weights, self._weights, share)  # type: ignore[arg-type]
        # Such as BatchNorm's statistics. All ranks validate, so all need those that are shipped.
        buffers = [self.network.get_buffer(name) for name in self._buffers]
        self.runtime.copy_from_leader([each for each in buffers if each.is_floating_point()])
        for name, buffer in zip(self._buffers, buffers, strict=True):
            last_good = self.ema.get_buffer(name)
            last_good.copy_(buffer.copy_(buffer.where(is_finite, last_good)))

    def _accumulate_gradients(self, batch: Batch) -> dict[str, Tensor]:
        count = len(batch["seed"])
        size = self.train.micro_batch or count
        totals: dict[str, Tensor] = {}
        for start in range(0, count, size):
            part = {
                name: values[start : start + size]
                if values.ndim == 1
                else to_tensor(values[start : start + size], self.runtime.device)
                for name, values in batch.items()
            }
            # Weighing by samples keeps the global mean exact when ranks or parts are uneven.
            share = len(part["seed"]) / self.train.batch_size
            inputs = self.recipe.prepare(part)
            work = functools.partial(self._backward, list(inputs), share)
            with self._gradient_sync(start + size >= count):
                run = functools.partial(self._replay, work) if self._replay else work
                terms = run(*inputs.values())
            totals = {name: term * share + totals.get(name, 0) for name, term in terms.items()}
        return totals

    def _backward(self, names: list[str], share: float, *inputs: Tensor) -> dict[str, Tensor]:
        terms = self.recipe.losses(self._forward, dict(zip(names, inputs, strict=True)))
        loss = torch.stack(list(terms.values())).sum()
        # DDP divides by the ranks. A loss that is not finite spoils the gradient, which they share.
        weight = 0 * loss.detach() + share * self.runtime.world_size
        self._loss_scale.scale(loss * weight).backward()
        return {name: term.detach() for name, term in terms.items()}

    def _forward(self, *inputs: Tensor) -> Any:
        with self.compute.autocast():
            return self._parallel(*inputs)

    def _gradient_sync(self, wanted: bool) -> contextlib.AbstractContextManager[Any]:
        if wanted or not isinstance(self._parallel, DistributedDataParallel):
            return contextlib.nullcontext()
        return self._parallel.no_sync()

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return parts | self._loss_scale.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self._loss_scale.load_state_dict(state)

    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "average": self.ema, **self._optimisers}


def _compiles(train: TrainConfig, device: torch.device) -> bool:
    if train.compile and not can_compile(device):
        _log.warning(
            "Training without train.compile, which needs gcc, g++, Python's headers and, for a "
            "GPU, Triton and a card as new as the A100."
        )
        return False
    if train.compile is not None:
        return train.compile
    steps, minutes = train.steps or torch.inf, train.minutes or torch.inf
    is_long = steps >= _STEPS_WORTH_COMPILING and minutes >= _MINUTES_WORTH_COMPILING
    return device.type == "cuda" and is_long and can_compile(device)
