"""A search space: a base config, the keys to vary over it, and the search's own settings."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from raydehaze.config.code import anchored
from raydehaze.config.fields import build, convert, flatten, kind_of, setting, to_plain, walk
from raydehaze.config.files import locate, nest, overlay, read_yaml
from raydehaze.config.schema import Config
from raydehaze.errors import UserError, suggest

_SHARED_BY_TRIALS = ("network", "data.uri", "data.photos", "train.init_from", "cluster", "run")
_SECTION = re.compile(r"\w+|loss\.extra(\.\w+)?|.+\.args")
_PARTS = ("low", "high", "log", "choices", "when", "otherwise")


@dataclass(frozen=True)
class SearchConfig:
    trials: int = setting(20, "Trials in all, the base config included.", least=1, most=5000)
    minutes: float | None = setting(
        None, "Then all but the base trial stop. Reruns come on top.", above=0
    )
    early_stopping: bool = setting(True, "Stop trials that lag, by ASHA.")
    checks: int = setting(4, "Validations in a trial, evenly spread.", least=1, most=64)
    reduction: float = setting(
        2.0, "One trial in this many goes on at check 1, this, its square...", above=1
    )
    concurrency: int | None = setting(
        None, "Most trials at once. By default, all that fit.", least=1
    )
    trials_per_gpu: int = setting(1, "Trials that share each GPU.", least=1, most=16)
    seed: int = setting(0, "Fixes the values that are tried.", least=0, below=2**31)
    metric: str | None = setting(
        None, "What trials are ranked by, as `evaluate --metric` names it. By default, `score`."
    )
    leaders: int = setting(2, "How many of the best trials are confirmed.", least=1, most=20)
    reruns: int = setting(
        3, "Fresh seeds for each of those, and for the base. 0 confirms nothing.", least=0, most=50
    )
    model: str | None = setting(None, "A trained model whose sampler is searched, untrained.")

    def __post_init__(self) -> None:
        if self.reruns == 1:
            raise UserError("One rerun cannot tell luck from gain. Set search.reruns to 2 or more.")


@dataclass(frozen=True)
class Dimension:
    key: str
    choices: tuple[Any, ...] = ()
    low: float = 0  # Without choices. Whole numbers if the key takes those.
    high: float = 0
    log: bool = False
    when: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    otherwise: tuple[Any, ...] = ()  # At most one value, for when `when` does not hold.


@dataclass(frozen=True)
class Space:
    name: str
    base: str | None  # None where the base is `search.model`.
    settings: dict[str, Any]  # Flat overrides of the base.
    search: SearchConfig
    ranges: dict[str, Any]


def read_space(name: str, overrides: Mapping[str, Any]) -> Space:
    """Overrides reach `base`, `search.*` or the base config."""
    path = locate(name, "tune_spaces")
    values = read_yaml(path)
    ranges = values.pop("space", None)
    if not isinstance(ranges, dict) or not ranges:
        raise UserError(f"{path} needs a 'space:' section with the keys to vary.")
    if values.get("base"):
        values["base"] = locate(str(values["base"]), "presets", path.parent)
    settings = overlay(anchored(flatten(values), path.parent), flatten(overrides))
    own = {key: settings.pop(key) for key in list(settings) if key.partition(".")[0] == "search"}
    search = build(SearchConfig, nest(own).get("search") or {}, "search.")
    base = settings.pop("base", None)
    if (base is None) == (search.model is None):
        raise UserError(
            f"The space '{path.stem}' needs one of base=CONFIG, to train, or search.model=MODEL, "
            "to search a trained model's sampler."
        )
    return Space(path.stem, base and str(base), settings, search, _dotted(ranges))


def dimensions(space: Space, schema: type[Config]) -> list[Dimension]:
    """The space's ranges, checked against the types and bounds of the config's keys."""
    shared = {*_SHARED_BY_TRIALS, *schema.shared_by_trials}

    def typed(key: str, value: Any) -> Any:
        if (kind := kind_of(schema, key)) is None:
            keys = [each for each, _, _ in walk(schema)]
            raise UserError(f"The space has the unknown key '{key}'. {suggest(key, keys)}")
        return to_plain(convert(key, value, *kind))

    found = [_dimension(key, written, typed) for key, written in space.ranges.items()]
    for position, dimension in enumerate(found):
        if {dimension.key, dimension.key.partition(".")[0]} & shared or dimension.key.endswith(
            ".target"
        ):
            raise UserError(f"{dimension.key} cannot be searched: all trials share it.")
        if space.search.model and not dimension.key.startswith("sampler."):
            raise UserError(f"{dimension.key} needs training; search.model varies only sampler.*.")
        if later := dimension.when.keys() & {each.key for each in found[position:]}:
            raise UserError(f"{dimension.key} depends on {min(later)}: list that key above it.")
    return found


def walk_space(
    space: list[Dimension], base: Mapping[str, Any], pick: Callable[[Dimension], Any]
) -> dict[str, Any]:
    """One point: `pick` for each dimension whose condition the values so far meet."""
    params: dict[str, Any] = {}
    for dimension in space:
        values = {**base, **params}
        if all(values.get(key) in allowed for key, allowed in dimension.when.items()):
            params[dimension.key] = pick(dimension)
        elif dimension.otherwise:
            params[dimension.key] = dimension.otherwise[0]
    return params


def _dotted(ranges: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Keys may be nested by section, as in a config."""
    dotted: dict[str, Any] = {}
    for name, value in ranges.items():
        is_section = isinstance(value, dict) and _SECTION.fullmatch(f"{prefix}{name}")
        if is_section and value and not value.keys() & set(_PARTS):
            dotted |= _dotted(value, f"{prefix}{name}.")
        else:
            dotted[f"{prefix}{name}"] = value
    return dotted


def _dimension(key: str, written: Any, typed: Callable[[str, Any], Any]) -> Dimension:
    parts = {"choices": written} if isinstance(written, list) else written
    if not isinstance(parts, dict) or not isinstance(parts.get("when", {}), dict):
        raise UserError(f"Write {key} as a list of choices, or as {{low: ..., high: ...}}.")
    for part in parts.keys() - set(_PARTS):
        raise UserError(f"{key} has the unknown part '{part}'. {suggest(str(part), _PARTS)}")
    when = {
        other: tuple(
            typed(other, one) for one in (values if isinstance(values, list) else [values])
        )
        for other, values in flatten(parts.get("when", {})).items()
    }
    otherwise = (typed(key, parts["otherwise"]),) if "otherwise" in parts else ()
    given = parts.keys() & {"low", "high", "choices"}
    if given == {"choices"} and isinstance(parts["choices"], list) and parts["choices"]:
        choices = tuple(typed(key, choice) for choice in parts["choices"])
        return Dimension(key, choices, when=when, otherwise=otherwise)
    if given != {"low", "high"}:
        raise UserError(f"{key} has nothing to try: give it some choices, or both low and high.")
    log = convert(f"{key}'s log", parts.get("log", False), bool)
    if log and convert(f"{key}'s low", parts["low"], float) <= 0:
        raise UserError(f"{key} has a log range through zero: its low must be above 0.")
    low, high = typed(key, parts["low"]), typed(key, parts["high"])
    if not {type(low), type(high)} <= {int, float}:
        raise UserError(f"{key} is not a number, so give it a list of choices.")
    if type(low) is not type(high):  # A user's own argument has no declared type.
        low, high = float(low), float(high)
    if low >= high:
        raise UserError(f"{key} has an empty range: low ({low}) must be below high ({high}).")
    return Dimension(key, (), low, high, log, when, otherwise)
