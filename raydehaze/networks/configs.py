"""What to optimise, by the `network` that a config names."""

from collections.abc import Mapping
from typing import Any

from raydehaze.config.fields import build
from raydehaze.config.files import read_config
from raydehaze.config.schema import Config
from raydehaze.errors import UserError, suggest
from raydehaze.networks.affine.recipe import AffineRecipe
from raydehaze.networks.depth.recipe import DepthRecipe
from raydehaze.networks.harmo.recipe import HarmoRecipe
from raydehaze.networks.recipe import Recipe
from raydehaze.networks.sgdn.recipe import SgdnRecipe

RECIPES: dict[str, type[Recipe]] = {
    "sgdn": SgdnRecipe,
    "harmo": HarmoRecipe,
    "affine": AffineRecipe,
    "depth": DepthRecipe,
}
_DEHAZING = [name for name, recipe in RECIPES.items() if recipe.dehazes]


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """A preset or YAML file, with dotted overrides, checked against its recipe's schema."""
    values = read_config(name, overrides or {})
    if "network" not in values:
        raise UserError(f"{name} names no network. Start it with a line such as 'base: sgdn'.")
    return build_config(values)


def build_config(values: Mapping[str, Any]) -> Config:
    if (network := str(values["network"])) not in _DEHAZING:
        raise UserError(f"network cannot be '{network}'. {suggest(network, _DEHAZING)}")
    return build(RECIPES[network].schema, values)
