"""The affine network's training: image losses, with the pretrained encoder at a lower rate."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import nn

from raydehaze.config.fields import setting
from raydehaze.config.schema import Config
from raydehaze.inference.bundle import load_weights
from raydehaze.inference.model import Model
from raydehaze.networks.affine.convnext import ConvNextBlock, Variant
from raydehaze.networks.affine.model import Affine, AffineArchitecture
from raydehaze.networks.affine.pretrained import encoder_weights, variant_of
from raydehaze.networks.losses import RequiredImageLoss
from raydehaze.networks.recipe import Recipe


@dataclass(frozen=True)
class AffineSettings:
    encoder: str | None = setting(
        "timm/convnext_atto.d2_in1k",
        "One of timm's ConvNeXts, by its Hub name or as a folder. null is a tiny, untrained one.",
    )
    width: int = setting(48, "Channels of the decoder.", least=8)
    encoder_lr_ratio: float = setting(
        0.1, "The encoder's share of `train.lr`. 0 freezes it.", least=0
    )


@dataclass(frozen=True, kw_only=True)
class AffineConfig(Config):
    shared_by_trials = ("model.encoder",)

    model: AffineSettings
    loss: RequiredImageLoss

    def __post_init__(self) -> None:
        super().__post_init__()
        self.data.check_crop(Affine.size_multiple)


class AffineRecipe(Recipe):
    schema = AffineConfig
    repeated_blocks = (ConvNextBlock,)
    network: Affine

    def __init__(self, config: AffineConfig, inputs: Mapping[str, Model]) -> None:
        """`inputs` may hold the `pretrained` model, so that no worker needs `model.encoder`."""
        super().__init__(config, inputs)
        self.settings = config.model
        source = inputs.get("pretrained")
        variant = source.architecture.encoder if source else variant_of(config.model.encoder)
        self._build(variant)
        if source:
            self.network.encoder.load_state_dict(source.get_submodule("encoder").state_dict())

    def _build(self, encoder: Variant) -> None:
        self.network = Affine(AffineArchitecture(encoder, self.settings.width))
        self.network.encoder.requires_grad_(self.settings.encoder_lr_ratio > 0)

    @classmethod
    def pretrained(cls, config: AffineConfig) -> Model | None:
        if (name := config.model.encoder) is None:
            return None
        network = cls(config, {}).network
        load_weights(network.encoder, encoder_weights(name), f"The weights of {name}")
        return network

    def start_from(self, model: nn.Module) -> None:
        """With its encoder, unless the config asks for another."""
        if isinstance(model, Affine) and self.settings.encoder == AffineSettings.encoder:
            self._build(model.architecture.encoder)
        super().start_from(model)

    def lr_ratios(self) -> dict[nn.Parameter, float]:
        return dict.fromkeys(self.network.encoder.parameters(), self.settings.encoder_lr_ratio)
