"""SGDN's training: image losses at three scales (Eq. 9)."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from raydehaze.config.fields import setting
from raydehaze.config.schema import Config
from raydehaze.inference.model import Model
from raydehaze.networks.losses import RequiredImageLoss
from raydehaze.networks.recipe import Forward, Recipe
from raydehaze.networks.sgdn.blocks import Block
from raydehaze.networks.sgdn.model import Sgdn, SgdnArchitecture


@dataclass(frozen=True)
class MultiScaleLoss(RequiredImageLoss):
    half_scale: float = setting(1.0, "Weight of the built-in terms at half size.", least=0)
    quarter_scale: float = setting(1.0, "Weight of the built-in terms at quarter size.", least=0)


@dataclass(frozen=True, kw_only=True)
class SgdnConfig(Config):
    model: SgdnArchitecture
    loss: MultiScaleLoss

    def __post_init__(self) -> None:
        super().__post_init__()
        self.data.check_crop(self.model.size_multiple)


class SgdnRecipe(Recipe):
    schema = SgdnConfig
    repeated_blocks = (Block,)

    def __init__(self, config: SgdnConfig, inputs: Mapping[str, Model]) -> None:
        super().__init__(config, inputs)
        self.network = Sgdn(config.model)
        self.loss = config.loss

    def losses(self, forward: Forward, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        weights = (1.0, self.loss.half_scale, self.loss.quarter_scale)
        totals: dict[str, Tensor] = {}
        for level, estimate in enumerate(estimates := forward(batch["hazy"])):
            clear = functional.avg_pool2d(batch["clear"], 1 << level)
            for name, term in self.loss.terms(estimate, clear).items():
                totals[name] = weights[level] * term + totals.get(name, 0)
        return totals | self.extra_terms(estimates[0], batch["clear"])
