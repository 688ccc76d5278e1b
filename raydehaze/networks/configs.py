"""Configs and recipes, by the `network` that a config names."""

from collections.abc import Mapping
from typing import Any

from raydehaze.config.fields import build
from raydehaze.config.files import read_config
from raydehaze.config.schema import Config
from raydehaze.errors import UserError, suggest
from raydehaze.inference.model import Model
from raydehaze.networks import NETWORKS
from raydehaze.networks.recipe import Recipe

_DEHAZING = [name for name, spec in NETWORKS.items() if spec.dehazes]


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """A preset or YAML file, with dotted overrides, checked against its recipe's schema."""
    values = read_config(name, overrides or {})
    if "network" not in values:
        raise UserError(f"{name} names no network. Start it with a line such as 'base: sgdn'.")
    return build_config(values)


def build_config(values: Mapping[str, Any]) -> Config:
    if (network := str(values["network"])) not in _DEHAZING:
        raise UserError(f"network cannot be '{network}'. {suggest(network, _DEHAZING)}")
    return build(NETWORKS[network].recipe_class().schema, values)


def recipe_for(config: Config, inputs: Mapping[str, Model] | None = None) -> Recipe:
    return NETWORKS[config.network].recipe_class()(config, inputs or {})
