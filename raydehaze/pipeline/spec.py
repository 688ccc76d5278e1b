"""Reads a pipeline file, and checks all of it before any stage runs."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from raydehaze.config.code import anchored
from raydehaze.config.fields import Typed, flatten
from raydehaze.config.files import locate, overlay, read_yaml
from raydehaze.config.schema import check_name
from raydehaze.errors import UserError, suggest
from raydehaze.networks.configs import load_config
from raydehaze.storage.location import Location

VERBS = (
    *("photos", "synthesize", "curate", "prepare", "train", "tune"),
    *("evaluate", "dehaze", "promote", "export", "register"),
)
INPUTS = (  # Arguments and keys that name data or a model.
    *("source", "hazy", "clear", "depth", "masks", "depth_maps", "boxes", "frames", "images"),
    *("data", "model", "models", "data.uri", "data.photos", "train.init_from"),
)
MODELS = ("model", "models", "train.init_from")
_CONFIGURED = {"train": ("config", "presets"), "tune": ("space", "tune_spaces")}
LATER = "<a later result>"
_PATHS = ("data.uri", "data.photos")  # Other keys depend on whether these are set.
_REFERENCE = re.compile(r"\$\{([^{}]*)\}")


@dataclass(frozen=True)
class Stage:
    name: str
    verb: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Pipeline:
    name: str
    params: dict[str, Any]
    stages: list[Stage]


def listed(value: Any) -> list[Any]:
    """One text stands for a list of one, unless it was typed as [a, b]. Lists within are opened."""
    if isinstance(value, Typed) and value.startswith("["):
        value = parsed if isinstance(parsed := value.parsed(), list) else str(value)
    if isinstance(value, list | tuple):
        return [item for each in value for item in listed(each)]
    return [] if value in (None, "") else [value]


def workflow(verb: str) -> Callable[..., dict[str, Any]]:
    """Imported only now, because Ray and MLflow take seconds."""
    return pkgutil.resolve_name(f"raydehaze.workflows.{verb}:{verb}")


def load_pipeline(name: str, overrides: Mapping[str, Any]) -> Pipeline:
    """An override sets the param of that name, or else a key in each train and tune stage."""
    path = locate(name, "pipelines")
    values = read_yaml(path)
    params, written = values.pop("params", None) or {}, values.pop("stages", None)
    if values or not isinstance(params, dict) or not isinstance(written, dict):
        raise UserError(f"{path} must hold 'stages:' and optionally 'params:', each a mapping.")
    config_keys = {key: value for key, value in overrides.items() if key not in params}
    params |= {key: value for key, value in overrides.items() if key in params}
    if missing := [key for key, value in params.items() if value is None]:
        raise UserError(f"This pipeline needs a value for {missing[0]}: add {missing[0]}=VALUE.")
    stages: list[Stage] = []
    for stage_name, body in written.items():
        stage = _read_stage(str(stage_name), body, config_keys, path.parent)
        _check(stage, params, [earlier.name for earlier in stages])
        stages.append(stage)
    if config_keys and all(stage.verb not in _CONFIGURED for stage in stages):
        typed = next(iter(config_keys))
        raise UserError(f"Unknown param '{typed}'. {suggest(typed, params) if params else ''}")
    return Pipeline(path.stem, params, stages)


def resolve(value: Any, lookup: Callable[[str], Any]) -> Any:
    """Replace each `${name}`. A value that is one whole reference keeps its type."""
    if isinstance(value, dict):
        return {key: resolve(item, lookup) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve(item, lookup) for item in value]
    if not isinstance(value, str) or isinstance(value, Typed):
        return value
    if whole := _REFERENCE.fullmatch(value):
        return lookup(whole[1])
    return _REFERENCE.sub(lambda reference: str(lookup(reference[1])), value)


def _read_stage(name: str, body: Any, config_keys: Mapping[str, Any], beside: Location) -> Stage:
    check_name("A stage's name", name)
    if not isinstance(body, dict) or body.get("verb") not in VERBS:
        typed = body.get("verb", "") if isinstance(body, dict) else ""
        raise UserError(f"The stage '{name}' needs a 'verb:'. {suggest(str(typed), VERBS)}")
    verb, arguments = body["verb"], {key: body[key] for key in body if key != "verb"}
    if verb in _CONFIGURED:
        if not isinstance(own := arguments.get("overrides") or {}, dict):
            raise UserError(f"In the stage '{name}', write overrides as 'key: value' lines.")
        arguments["overrides"] = overlay(
            anchored(flatten(own), beside),
            {k: v for k, v in config_keys.items() if verb == "tune" or not k.startswith("search.")},
        )
        argument, kind = _CONFIGURED[verb]
        if "${" not in (file := str(arguments.get(argument, "${"))):
            arguments[argument] = str(locate(file, kind, beside))
    if "metrics" in arguments:  # The user's own file may lie beside the pipeline.
        found = [anchored({".target": each}, beside) for each in listed(arguments["metrics"])]
        arguments["metrics"] = [each[".target"] for each in found]
    return Stage(name, verb, arguments)


def _check(stage: Stage, params: Mapping[str, Any], earlier: list[str]) -> None:
    def lookup(reference: str) -> Any:
        if reference in params:
            return params[reference]
        if reference != "folder" and reference.partition(".")[0] not in earlier:
            known = ["folder", *params, *(f"{name}.FIELD" for name in earlier)]
            raise UserError(
                f"The stage '{stage.name}' uses the unknown ${{{reference}}}. "
                + suggest(reference, known)
            )
        return LATER

    arguments = resolve(stage.arguments, lookup)
    if stage.verb == "train" and LATER not in str(arguments.get("config", LATER)):
        given = arguments["overrides"].items()
        known = {k: v for k, v in given if k in _PATHS or LATER not in str(v)}
        load_config(str(arguments["config"]), known)
    signature = inspect.signature(workflow(stage.verb))
    try:
        signature.bind(**stage.arguments)
        for name, parameter in signature.parameters.items():
            if parameter.default == "" and name not in stage.arguments:  # It follows an option.
                raise TypeError(f"missing a required argument: '{name}'")
    except TypeError as error:
        takes = ", ".join(signature.parameters)
        raise UserError(f"The stage '{stage.name}': {error}. {stage.verb} takes {takes}.") from None
