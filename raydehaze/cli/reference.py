"""Writes the config reference from the schemas and presets themselves."""

import typing
from collections.abc import Iterator

from raydehaze.config.fields import flatten, to_plain, walk
from raydehaze.config.files import shipped
from raydehaze.config.schema import Config
from raydehaze.config.space import SearchConfig
from raydehaze.networks.configs import load_config


def _table(schema: type, presets: dict[str, Config], left_out: set[str]) -> Iterator[str]:
    values = [flatten(to_plain(config)) for config in presets.values()]
    yield "| Key | Meaning | " + " | ".join(f"`{name}`" for name in presets) + " |"
    yield "|---" * (2 + len(presets)) + "|"
    for key, kind, field in walk(schema):
        if key in left_out:
            continue
        meaning = field.metadata["help"]
        if typing.get_origin(kind) is typing.Literal:
            meaning += f" One of {', '.join(f'`{option}`' for option in typing.get_args(kind))}."
        cells = (_cell(each.get(key)) for each in values)
        yield f"| `{key}` | {meaning} | {' | '.join(cells)} |"


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def reference() -> str:
    presets = {name: load_config(name) for name in sorted(shipped("presets"))}
    lines = [
        "# Config keys",
        "",
        "Each preset's value stands beside the key; an empty cell is `null`.",
        "`make reference` writes this page from the code.",
        "",
        "## Every network",
        "",
        *_table(Config, presets, set()),
    ]
    common = {key for key, _, _ in walk(Config)}
    for network in dict.fromkeys(config.network for config in presets.values()):
        own = {name: config for name, config in presets.items() if config.network == network}
        schema = type(next(iter(own.values())))
        lines += ["", f"## `network: {network}`", "", *_table(schema, own, common)]
    lines += ["", "## `search`, for `tune`", "", "| Key | Meaning | Default |", "|---|---|---|"]
    for key, _, field in walk(SearchConfig, "search."):
        lines.append(f"| `{key}` | {field.metadata['help']} | {_cell(field.default)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference())
