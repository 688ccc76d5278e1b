"""Loads one of timm's ConvNeXts, from the Hugging Face Hub or a folder."""

import re
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from raydehaze.errors import UserError
from raydehaze.hub import WEIGHTS, download_weights
from raydehaze.networks.affine.convnext import VARIANTS, Variant
from raydehaze.storage.location import Location

_CONFIG = "config.json"
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_UNTRAINED = Variant(24, (1, 1, 3, 2))
_OFFLINE_CHOICES = (
    f"With no network, give model.encoder a folder that holds its {_CONFIG} and {WEIGHTS}. These "
    "need no download: train.init_from=starter, model.encoder=null, and the preset sgdn-small."
)


def variant_of(encoder: str | None) -> Variant:
    """A Hub name such as timm/convnext_atto.d2_in1k tells it, so this needs no download."""
    if encoder is None:
        return _UNTRAINED
    if _is_on_the_hub(encoder):
        name = encoder.partition("/")[2].partition(".")[0]
    elif (config := Location.of(encoder) / _CONFIG).is_file():
        name = str(config.read_json().get("architecture"))
    else:
        name = ""
    if name not in VARIANTS:
        raise UserError(
            f"model.encoder='{encoder}' is not one of timm's {', '.join(VARIANTS)}. Give a name "
            f"such as timm/convnext_atto.d2_in1k, or a folder with its {_CONFIG} and {WEIGHTS}."
        )
    return VARIANTS[name]


def encoder_weights(encoder: str) -> dict[str, Tensor]:
    file = (
        Location.of(download_weights(encoder, _OFFLINE_CHOICES))
        if _is_on_the_hub(encoder)
        else Location.of(encoder) / WEIGHTS
    )
    try:
        weights = safetensors.torch.load(file.read())
    except SafetensorError as error:
        raise UserError(f"{file} is damaged: {error}.") from None
    # The smaller variants store their linear layers as 1x1 convolutions.
    return {
        name: weight.flatten(1) if ".mlp." in name and weight.ndim == 4 else weight
        for name, weight in weights.items()
        if not name.startswith("head.")
    }


def _is_on_the_hub(encoder: str) -> bool:
    return bool(_HUB_NAME.fullmatch(encoder)) and not Path(encoder).exists()
