"""`inspect`: what a config, a model or a dataset is."""

from collections.abc import Mapping
from typing import Any

from raydehaze.config.fields import to_plain
from raydehaze.config.files import shipped
from raydehaze.data import dataset
from raydehaze.data.sources import is_table, scan
from raydehaze.errors import UserError
from raydehaze.evaluation.cost import count_macs, count_parameters
from raydehaze.inference import bundle
from raydehaze.inference.model import Model
from raydehaze.loading import BUILT_IN, is_registered, load_bundle
from raydehaze.networks.configs import load_config, recipe_for
from raydehaze.results import Record
from raydehaze.runs.datasets import describe_dataset
from raydehaze.storage.location import Location
from raydehaze.storage.manifest import stored_kind


def inspect(
    target: str, overrides: Mapping[str, Any] | None = None, *, trust_code: bool = False
) -> Record:
    if (kind := _kind(target)) == "config":
        config = load_config(target, overrides)
        recipe = recipe_for(config)
        return {"kind": kind, **_cost(recipe.assemble(recipe.network)), "config": to_plain(config)}
    if overrides:
        raise UserError(f"KEY=VALUE applies to a config, and {target} is not one.")
    if kind == bundle.KIND:
        loaded = load_bundle(target, trust_code)
        details = {"provenance": loaded.provenance, "config": loaded.config}
        return {"kind": "model", **_cost(loaded.model), **details}
    if kind == dataset.KIND:
        return dict(describe_dataset(Location.of(target)))
    pairing = scan(Location.of(target)).pairing
    return {"kind": "images", "pairs": len(pairing.matches), "orphans": pairing.orphans}


def _kind(target: str) -> str:
    if is_registered(target) or target in BUILT_IN:
        return bundle.KIND
    if target in shipped("presets"):
        return "config"
    if (location := Location.of(target)).is_file():
        return "images" if is_table(location) else "config"
    # Nothing there at all is most likely a misspelt preset.
    return stored_kind(location) or ("images" if "/" in target or location.files() else "config")


def _cost(model: Model) -> dict[str, int]:
    return {"parameters": count_parameters(model), **count_macs(model)}
