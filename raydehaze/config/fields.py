"""Declares settings, and turns plain mappings into checked, frozen dataclasses."""

import dataclasses
import math
import operator
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from raydehaze.errors import UserError, suggest

_BOUNDS = {
    "least": (operator.ge, "at least"),
    "above": (operator.gt, "above"),
    "most": (operator.le, "at most"),
    "below": (operator.lt, "below"),
}
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


MOST_NESTING = 32


def check_nesting(text: str, label: str) -> None:
    """YAML's loaders recurse, and its parser does not."""
    import yaml

    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MOST_NESTING:
            raise UserError(f"{label} is nested more than {MOST_NESTING} levels deep.")


class Typed(str):
    """A value from the command line. It stays text for a text key: `007`, `a #1`, `no`."""

    def parsed(self) -> Any:
        # Imported here because loading a bundle must not need YAML.
        from omegaconf import OmegaConf
        from omegaconf.errors import OmegaConfBaseException
        from yaml import YAMLError

        try:
            check_nesting(self, "A value")
            return OmegaConf.to_container(OmegaConf.from_dotlist([f"_={self}"]))["_"]  # type: ignore[index, call-overload]
        except (YAMLError, OmegaConfBaseException):
            return str(self)


def setting(default: Any, description: str, **bounds: float) -> Any:
    """A config field with its line in the reference. Bounds: least, above, most, below."""
    metadata = {"help": description, "bounds": bounds}
    if default == {}:
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def build[T](schema: type[T], values: Any, prefix: str = "") -> T:
    """An instance of the dataclass `schema`. Unknown keys and wrong values are refused by name."""
    if not isinstance(values, Mapping):
        raise UserError(f"'{prefix[:-1]}' is a section, not a value: set {prefix}KEY=VALUE.")
    fields = {field.name: field for field in dataclasses.fields(schema)}  # type: ignore[arg-type]
    kinds = typing.get_type_hints(schema)
    arguments = {}
    sections = [name for name in fields if dataclasses.is_dataclass(kinds[name])]
    for name, value in {**values, **{n: values.get(n) for n in sections}}.items():
        if name not in fields:
            typed = next(iter(flatten({f"{prefix}{name}": value})), f"{prefix}{name}")
            known = [key for key, _, _ in walk(schema, prefix)]
            same_ending = [key for key in known if key.endswith(f".{name}")]
            hint = suggest(same_ending[0] if same_ending else typed, known)
            raise UserError(f"Unknown key '{typed}'. {hint}")
        bounds = fields[name].metadata.get("bounds", {})
        arguments[name] = convert(prefix + name, value, kinds[name], bounds)
    return schema(**arguments)


def walk(schema: Any, prefix: str = "") -> Iterator[tuple[str, Any, dataclasses.Field[Any]]]:
    """Every dotted key of a schema, with its type and field."""
    kinds = typing.get_type_hints(schema)
    for field in dataclasses.fields(schema):
        if dataclasses.is_dataclass(kinds[field.name]):
            yield from walk(kinds[field.name], f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, kinds[field.name], field


def kind_of(schema: Any, key: str) -> tuple[Any, Mapping[str, float]] | None:
    """A dotted key's type and bounds, also beneath a section whose names the user chooses."""
    for own, kind, field in walk(schema):
        if typing.get_origin(kind) is dict and key.startswith(f"{own}."):
            inner, rest = typing.get_args(kind)[1], key.removeprefix(f"{own}.").partition(".")[2]
            return kind_of(inner, rest) if dataclasses.is_dataclass(inner) else (inner, {})
        if own == key:
            return kind, field.metadata.get("bounds", {})
    return None


def to_plain(value: Any) -> Any:
    """A dataclass as the dicts and lists that JSON and YAML would give back."""
    if dataclasses.is_dataclass(value) or isinstance(value, Mapping):
        items = value if isinstance(value, Mapping) else vars(value)
        return {name: to_plain(item) for name, item in items.items()}
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    return str(value) if isinstance(value, str) else value


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{key}": item for key, item in flatten(value).items()}
        else:
            flat[str(name)] = value
    return flat


def convert(key: str, value: Any, kind: Any, bounds: Mapping[str, float] | None = None) -> Any:
    """`value` as the annotated type `kind`, or an error that names `key`."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        unset = value is None or (isinstance(value, Typed) and value in ("null", ""))
        if options[1] is str and isinstance(value, str) and not unset:
            return str(value)
        takes_a_list = typing.get_origin(options[1]) is tuple and _is_list(value)
        return None if unset else convert(key, value, options[takes_a_list], bounds)
    if hasattr(kind, "parse"):
        return kind.parse(key, value)
    if origin is dict or kind is Any:
        value = value.parsed() if isinstance(value, Typed) else value
        if isinstance(value, Mapping):
            inner = options[1] if options else Any
            return {str(n): convert(f"{key}.{n}", item, inner) for n, item in value.items()}
        if origin is dict and value is not None:
            raise UserError(f"'{key}' is a section, not a value: set {key}.KEY=VALUE.")
        return {} if origin is dict else value
    if isinstance(value, str):  # From the command line, or a number in quotes.
        value = str(value) if kind is str or origin is Literal else Typed(value).parsed()
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return build(kind, {} if value is None else value, f"{key}.")
    if origin is Literal:
        if value not in options:
            raise UserError(f"{key} cannot be {value!r}. {suggest(str(value), options)}")
        return value
    if origin is tuple:
        count = None if options[-1] is Ellipsis else len(options)
        if not isinstance(value, list | tuple) or not value or count not in (None, len(value)):
            raise UserError(f"{key} must be a list of {count or 'some'} values, not {value!r}.")
        return tuple(convert(key, item, options[0], bounds) for item in value)
    return _scalar(key, value, kind, bounds or {}) if kind in _KIND_NAMES else value


def _is_list(value: Any) -> bool:
    return isinstance(value.parsed() if isinstance(value, Typed) else value, list | tuple)


def _scalar(key: str, value: Any, kind: type, bounds: Mapping[str, float]) -> Any:
    is_number = type(value) in (int, float) and math.isfinite(value)
    if is_number and (kind is float or (kind is int and value == int(value))):
        value = kind(value)
    elif kind is float or type(value) is not kind:
        raise UserError(f"{key} must be {_KIND_NAMES[kind]}, not {value!r}.")
    for name, limit in bounds.items():
        holds, wording = _BOUNDS[name]
        if not holds(value, limit):
            raise UserError(f"{key} must be {wording} {limit:g}, not {value!r}.")
    return value
