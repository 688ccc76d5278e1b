"""Finds and reads YAML files, and layers `base:` files and KEY=VALUE overrides."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from raydehaze.config.fields import Typed, flatten
from raydehaze.errors import UserError, suggest

_PACKAGE = Path(__file__).parents[1]
_MOST_BYTES = 1 << 20
_BUDGET = {"train.steps", "train.minutes"}
_YAML_ERRORS = (yaml.YAMLError, OmegaConfBaseException, UnicodeError, OSError)


def shipped(kind: str) -> dict[str, Path]:
    """The files of `presets`, `pipelines` or `tune_spaces` by name, in a wheel or in a checkout."""
    folder = _PACKAGE / kind if (_PACKAGE / kind).is_dir() else _PACKAGE.parent / kind
    return {path.stem: path for path in folder.glob("*.yaml")}


def locate(name: str, kind: str, beside: Path = Path()) -> Path:
    known = shipped(kind)
    if name in known:
        return known[name]
    if (path := beside / Path(name).expanduser()).is_file():
        return path
    raise UserError(f"'{name}' is not a file, nor one of the {kind}. {suggest(name, known)}")


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's mapping. `${...}` stays text, so no secret can be drawn into a config."""
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path} is larger than 1 MB, so it is not a config.")
    try:
        with path.open("rb") as file:  # Given bytes, YAML itself reads the byte-order mark.
            values = OmegaConf.to_container(OmegaConf.load(file))
    except _YAML_ERRORS as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold 'key: value' lines.")
    return {str(key): value for key, value in values.items()}


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE arguments as a flat mapping. Each value is read once its key's type is known."""
    values = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not key.strip():
            raise UserError(f"'{override}' is not KEY=VALUE, as in train.steps=1000.")
        values[key.strip()] = Typed(text)
    return values


def read_config(name: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The nested values of a preset or file, over its bases and under `overrides`."""
    return nest(overlay(_read_layers(locate(name, "presets"), ()), flatten(overrides)))


def overlay(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """Flat values over flat values. A new budget of either kind replaces the old one."""
    replaced = _BUDGET if any(upper.get(key) is not None for key in _BUDGET) else set()
    return {key: value for key, value in lower.items() if key not in replaced} | dict(upper)


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        section = nested
        for part in sections:
            if section.get(part) is None:
                section[part] = {}
            section = section[part]
            if not isinstance(section, dict):
                raise UserError(f"Unknown key '{key}': '{part}' is a value, not a section.")
        if value is not None or not isinstance(section.get(name), dict):  # An emptied section.
            section[name] = value
    return nested


def _read_layers(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise UserError(f"{path} is its own base.")
    values = flatten(read_yaml(path))
    if (base := values.pop("base", None)) is None:
        return values
    parent = locate(str(base), "presets", path.parent)
    return overlay(_read_layers(parent, (*children, path.resolve())), values)
