"""Finds a command's mistakes before Ray and MLflow are imported, or a cluster is given it."""

from collections.abc import Sequence
from typing import Any

from raydehaze.config.files import parse_overrides
from raydehaze.errors import UserError, suggest

_NOT_JOBS = ("submit", "init")


def check_command(program: Any, command: Sequence[str]) -> str | None:
    """The argument that names the command's config, space or pipeline, if it has one."""
    verbs = program.commands
    verb, *arguments = command
    if verb not in verbs or verb in _NOT_JOBS:
        raise UserError(f"'{verb}' cannot be submitted. {suggest(verb, verbs.keys() - _NOT_JOBS)}")
    given = verbs[verb].make_context(verb, arguments).params
    name = next((given[key] for key in ("config", "space", "pipeline") if key in given), None)
    if name and "://" not in name:  # This machine may have no way to the cluster's storage.
        check_config(verb, name, parse_overrides(given["overrides"] or []))
    return name


def check_config(verb: str, name: str, overrides: dict[str, Any]) -> None:
    from raydehaze.config.space import read_space
    from raydehaze.networks.configs import load_config

    if verb == "train":
        load_config(name, overrides)
    elif verb == "run":
        from raydehaze.pipeline.spec import load_pipeline

        load_pipeline(name, overrides)
    elif (space := read_space(name, overrides)).base:
        load_config(space.base, space.settings)
