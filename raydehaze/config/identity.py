"""The one definition of which settings make two trainings the same."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any

from raydehaze.config.code import targets_in
from raydehaze.config.fields import flatten, to_plain, walk
from raydehaze.config.schema import Config
from raydehaze.config.space import SearchConfig

# Keys that do not change what is learned. The data is compared by its fingerprint.
_FREE = (
    "cluster.",
    "run.",
    "data.uri",
    "data.photos",
    "train.micro_batch",
    "train.compile",
    "train.checkpoint_",
    "train.log_every",
)


_FIXED_OF_A_SEARCH = ("search.checks", "search.metric", "search.model")


def is_resumption(overrides: Mapping[str, Any]) -> bool:
    """Whether they name a run, and say nothing about what it learns."""
    free = (
        key.startswith((*_FREE, "search.")) and key not in _FIXED_OF_A_SEARCH for key in overrides
    )
    return "run.name" in overrides and all(free)


def identity(config: Config) -> dict[str, Any]:
    """Defaults count like any other value, because a release may change them."""
    values = flatten(to_plain(config))
    values |= {key: target.identity() for key, target in targets_in(config).items()}
    return {key: value for key, value in values.items() if not key.startswith(_FREE)}


def changes(stored: Mapping[str, Any], now: Mapping[str, Any], schema: type[Config]) -> list[str]:
    """How two identities differ. A key that is newer than the stored one had its default then."""
    keys = [*walk(schema), *walk(SearchConfig, "search.")]
    # The user names the keys beneath these, so there a missing key is a difference.
    sections = tuple(f"{key}." for key, kind, _ in keys if typing.get_origin(kind) is dict)
    unset = {key: "unset" for key in (*stored, *now) if key.startswith(sections)}
    defaults = {k: to_plain(f.default) for k, _, f in keys if f.default is not dataclasses.MISSING}
    before, after = {**defaults, **unset, **stored}, {**unset, **now}
    return [
        f"{key} was {before[key]} and is now {after[key]}"
        for key in after
        if key in before and before[key] != after[key]
    ]
