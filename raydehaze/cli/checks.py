"""Finds a command's mistakes before Ray and MLflow are imported, or a cluster is given it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from raydehaze.config.fields import flatten, to_plain
from raydehaze.config.files import parse_overrides
from raydehaze.config.space import read_space
from raydehaze.errors import UserError, suggest
from raydehaze.loading import BUILT_IN, is_registered
from raydehaze.networks.configs import load_config
from raydehaze.pipeline.spec import INPUTS, MODELS, listed, load_pipeline, resolve

_NOT_JOBS = ("submit", "init")
_OTHER_PATHS = ("out", "storage", "run.storage", "search.model")
# These may also name a preset, or a model on the Hub.
_PATHS_IF_THERE = ("target", "detector", "segmenter", "depth_model", "depth.model", "model.encoder")


def split_arguments(first: str, rest: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    """The config, space or pipeline, and the overrides. A run that resumes needs only those."""
    is_override = (
        "=" in first and "://" not in first.partition("=")[0] and not os.path.exists(first)
    )
    overrides = parse_overrides([*[first] * is_override, *(rest or [])])
    return "" if is_override else first, overrides


def check_command(program: Any, command: Sequence[str]) -> tuple[str | None, list[str]]:
    """The argument that names the command's config, space or pipeline, and all its paths."""
    verbs = program.commands
    verb, *arguments = command
    if verb not in verbs or verb in _NOT_JOBS:
        raise UserError(f"'{verb}' cannot be submitted. {suggest(verb, verbs.keys() - _NOT_JOBS)}")
    given = verbs[verb].make_context(verb, arguments).params
    if verb == "dehaze":
        given |= {"model": given["names"][:-1], "images": given["names"][-1]}
    if verb == "promote":  # Its model is in the registry, even as a bare name.
        del given["model"]
    first = next((given[key] for key in ("config", "space", "pipeline") if key in given), "")
    name, overrides = split_arguments(first, given.get("overrides"))
    # This machine may have no way to the cluster's storage.
    settings = check_config(verb, name, overrides) if "://" not in name else []
    settings += [given, {} if verb == "run" else overrides]  # A param's name says nothing.
    return name or None, [path for each in settings for path in _paths(each)]


def check_config(verb: str, name: str, overrides: dict[str, Any]) -> list[Mapping[str, Any]]:
    """The flat settings of each of its parts."""
    if verb == "run":
        pipeline = load_pipeline(name, overrides)
        known = pipeline.params
        stages = (resolve(s.arguments, lambda n: known.get(n, "later://")) for s in pipeline.stages)
        return [each | each.get("overrides", {}) for each in stages]
    if not name:
        return []
    if verb == "tune":
        space = read_space(name, overrides)
        name, overrides = space.base or "", space.settings
    return [flatten(to_plain(load_config(name, overrides))) if name else overrides]


def _paths(settings: Mapping[str, Any]) -> list[str]:
    named = (str(settings.get(key) or "") for key in _PATHS_IF_THERE)
    return list(filter(os.path.isdir, named)) + [
        str(path)
        for key in (*INPUTS, *_OTHER_PATHS)
        for path in listed(settings.get(key))
        if "later://" not in str(path) and path != "null"
        if not (key in (*MODELS, "search.model") and (path in BUILT_IN or is_registered(path)))
    ]
