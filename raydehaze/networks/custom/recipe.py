"""Trains the user's network on the image losses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from raydehaze.config.code import Target
from raydehaze.config.fields import setting
from raydehaze.config.schema import Config
from raydehaze.errors import UserError
from raydehaze.inference.model import Model
from raydehaze.networks.custom.model import Custom, CustomArchitecture
from raydehaze.networks.losses import RequiredImageLoss
from raydehaze.networks.recipe import Recipe


@dataclass(frozen=True)
class CustomSettings:
    target: Target | None = setting(
        None, "Your `nn.Module`, as `FILE.py:NAME` or `package.module:NAME`."
    )
    args: dict[str, Any] = setting({}, "Its keyword arguments, as `model.args.NAME`.")
    size_multiple: int | None = setting(
        None, "What its input's sides must divide by. By default, found by trying.", least=1
    )


@dataclass(frozen=True, kw_only=True)
class CustomConfig(Config):
    model: CustomSettings
    loss: RequiredImageLoss


class CustomRecipe(Recipe):
    schema = CustomConfig
    repeated_blocks = (Custom,)
    replays = False  # The user's code may wait for the GPU anywhere.
    skips_weights = True
    network: Custom

    def __init__(self, config: CustomConfig, inputs: Mapping[str, Model]) -> None:
        super().__init__(config, inputs)
        if (target := config.model.target) is None:
            raise UserError("Name your network with model.target=FILE.py:NAME.")
        self.network = network = Custom(CustomArchitecture(target, config.model.args, 1))
        crop = config.data.crop
        stated = config.model.size_multiple or getattr(network.module, "size_multiple", None)
        config.data.check_crop(stated or 1)
        try:
            _try(network, crop, crop)
        except UserError as error:
            raise UserError(f"{error}\nIf it needs other sides, set data.crop.") from None
        network.size_multiple = stated or _find_multiple(network, crop)
        network.architecture = CustomArchitecture(
            target.stored(), config.model.args, network.size_multiple
        )

    def check(self) -> None:
        super().check()
        side = self.config.data.crop
        if not self.network.train()(torch.rand(2, 3, side, side)).requires_grad:
            raise UserError(f"The output of {self.config.model.target} depends on no weight.")

    def prepare(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        torch.manual_seed(int(batch["seed"][0]))  # So that dropout repeats in a resumed run.
        return super().prepare(batch)


@torch.no_grad()
def _try(network: Custom, height: int, width: int) -> None:
    network.eval()(torch.rand(1, 3, height, width))


def _find_multiple(network: Custom, crop: int) -> int:
    """The least divisor of the crop whose multiples all work, from the least that is padded to."""
    for step in (each for each in range(1, crop + 1) if crop % each == 0):
        try:
            _try(network, 2 * step, 3 * step)
            _try(network, crop + step, crop + 2 * step)
            _try(network, crop + 3 * step, crop + 5 * step if step < crop // 4 else crop)
        except UserError as error:
            refusal = error
        else:
            return step
    raise UserError(f"{refusal}\nIt must take images of other sizes than data.crop too.")
