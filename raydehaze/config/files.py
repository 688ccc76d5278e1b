"""Finds and reads YAML files, and layers `base:` files and KEY=VALUE overrides."""

import io
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from raydehaze.config.code import anchored, code_files, targets_in
from raydehaze.config.fields import MOST_NESTING, Typed, check_nesting, flatten, to_plain
from raydehaze.errors import UserError, suggest
from raydehaze.storage.location import Location

PACKAGE = Path(__file__).parents[1]
JOB_FOLDER = "submitted"  # In a job's copy of the package. The job runs there.
SHIPPED_KINDS = ("presets", "tune_spaces", "pipelines")
_MOST_BYTES = 1 << 20
_BUDGET = {"train.steps", "train.minutes"}
_YAML_ERRORS = (yaml.YAMLError, OmegaConfBaseException, UnicodeError, OSError)


def shipped_folder(kind: str) -> Path:
    """A folder such as `presets` or `infra`, in a wheel or in a checkout."""
    return PACKAGE / kind if (PACKAGE / kind).is_dir() else PACKAGE.parent / kind


def copy_package(target: Path) -> None:
    """The code and the shipped YAML files, for a job or a registered model to carry."""
    shutil.copytree(
        PACKAGE,
        target,
        ignore=shutil.ignore_patterns("__pycache__", JOB_FOLDER, "infra", "examples"),
    )
    for kind in SHIPPED_KINDS:
        shutil.copytree(shipped_folder(kind), target / kind, dirs_exist_ok=True)


def shipped(kind: str) -> dict[str, Location]:
    return {path.stem: Location.of(path) for path in shipped_folder(kind).glob("*.yaml")}


def named_file(name: str, beside: Location | None) -> Location:
    """What a path means in a file of the folder `beside`, or else on the command line."""
    is_whole = "://" in name or Path(name).expanduser().is_absolute()
    return Location.of(name if is_whole or not beside else (beside / name).uri)


def locate(name: str, kind: str, beside: Location | None = None) -> Location:
    known = shipped(kind)
    if name in known:
        return known[name]
    if (path := named_file(name, beside)).is_file():
        return path
    raise UserError(f"'{name}' is not a file, nor one of the {kind}. {suggest(name, known)}")


def read_yaml(path: Location) -> dict[str, Any]:
    """The file's mapping. `${...}` stays text, so no secret can be drawn into a config."""
    if path.entry().size > _MOST_BYTES:
        raise UserError(f"{path} is larger than 1 MB, so it is not a config.")
    try:
        check_nesting(text := path.read_text(), str(path))
        values = OmegaConf.to_container(OmegaConf.load(io.StringIO(text)))
    except _YAML_ERRORS as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold 'key: value' lines.")
    return {str(key): value for key, value in values.items()}


def as_yaml(values: Mapping[str, Any]) -> bytes:
    return str(OmegaConf.to_yaml(to_plain(values))).encode(errors="backslashreplace")


def config_files(config: Any, name: str) -> dict[str, bytes]:
    """A YAML file with the user's code beside it, because a job's own copy ends with the job."""
    stored = {key: target.stored() for key, target in targets_in(config).items()}
    return code_files(config) | {name: as_yaml(nest(flatten(to_plain(config)) | stored))}


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE arguments as a flat mapping. Each value is read once its key's type is known."""
    values: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not key.strip():
            raise UserError(
                f"'{override}' is not KEY=VALUE, as in data.uri=pairs/ or train.steps=1000."
            )
        if key.count(".") > MOST_NESTING:
            raise UserError(f"The key '{key:.40}...' has more than {MOST_NESTING} levels.")
        if values.setdefault(key := key.strip(), Typed(text)) != text:
            raise UserError(f"{key} is given twice. Give it once; a list is written {key}=[a,b].")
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


def _read_layers(path: Location, children: tuple[Location, ...]) -> dict[str, Any]:
    if path in children:
        raise UserError(f"{path} is its own base.")
    values = anchored(flatten(read_yaml(path)), path.parent)
    if (base := values.pop("base", None)) is None:
        return values
    parent = locate(str(base), "presets", path.parent)
    return overlay(_read_layers(parent, (*children, path)), values)
