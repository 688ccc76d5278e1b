"""Keeps what a run was started with, so that its name is enough to resume it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raydehaze.config.code import Target, anchored, code_files
from raydehaze.config.fields import convert, flatten, to_plain
from raydehaze.config.files import as_yaml, config_files, nest, read_config, read_yaml
from raydehaze.config.identity import is_resumption
from raydehaze.config.schema import Config, check_name
from raydehaze.config.space import Space, read_space
from raydehaze.errors import UserError, abridge, suggest
from raydehaze.loading import BUILT_IN, is_registered, pinned
from raydehaze.progress import console
from raydehaze.runs.record import RUNS, SEARCHES, RunRecord, storage_at
from raydehaze.storage.location import Location

_FILES = {RUNS: "config.yaml", SEARCHES: "space.yaml"}
_EXAMPLES = {RUNS: "a config, such as sgdn-small", SEARCHES: "a space, such as sgdn-losses"}


def remember(
    record: RunRecord, config: Config, overrides: Mapping[str, Any], space: Space | None = None
) -> None:
    """With whole paths, so that the run resumes from any folder."""
    data, uris = config.data, tuple(Location.of(each).uri for each in config.data.uris)
    uri = uris[0] if isinstance(data.uri, str) else uris or None
    config = replace(
        config,
        data=replace(data, uri=uri, photos=data.photos and Location.of(data.photos).uri),
        run=replace(config.run, storage=config.run.storage and record.folder.parent.parent.uri),
    )
    files = config_files(config, _FILES[RUNS]) | (_space_files(config, space) if space else {})
    for name, content in files.items():
        (record.folder / name).write(content)
    record.update(typed=sorted({*overrides, *record.values.get("typed", [])}))


def _space_files(config: Config, space: Space) -> dict[str, bytes]:
    search, own = to_plain(space.search), {}
    if ":" in (search["metric"] or ""):
        own = {"metric": Target.parse("search.metric", search["metric"]).stored()}
    if (model := search["model"]) and model not in BUILT_IN:
        search["model"] = pinned(model) if is_registered(model) else Location.of(model).uri
    values = flatten(to_plain(config))
    # A search takes these from no base config. One of a sampler has no base at all.
    repeated = ("run.", "cluster.", *(() if space.base else space.settings))
    start = nest({key: value for key, value in values.items() if key.startswith(repeated)})
    start |= {"base": _FILES[RUNS]} if space.base else {}
    written = start | {"search": search | own, "space": space.ranges}
    return code_files(own) | {_FILES[SEARCHES]: as_yaml(written)}


def completed(kind: str, source: str, overrides: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """A command's config or space and its overrides, with what its run was started with.

    A command that sets anything about the learning is taken as it is.
    """
    given = flatten(overrides)
    check_name("run.name", name := convert("run.name", given.get("run.name"), str | None))
    if not (name or source):
        raise UserError(f"Give {_EXAMPLES[kind]}, or run.name=NAME to resume.")
    if source and not (name and is_resumption(given)):
        return source, given
    folder = _storage(kind, source, given) / kind / name
    record = RunRecord(folder)
    if not source:
        _require_stored(record, kind)
        return (folder / _FILES[kind]).uri, given
    # The cluster may be another one now.
    typed = [k for k in record.values.get("typed", []) if k not in given and k[:8] != "cluster."]
    if not typed:
        return source, given
    console.print(f"'{name}' keeps its earlier {abridge(typed)}.")
    stored = flatten(read_config((folder / _FILES[RUNS]).uri, {}))
    if kind == SEARCHES:
        stored |= anchored(flatten(read_yaml(folder / _FILES[kind])), folder)
        stored |= {"base": (folder / _FILES[RUNS]).uri} if "base" in stored else {}
    sections = tuple(f"{key}." for key in typed)
    return source, {k: v for k, v in stored.items() if f"{k}.".startswith(sections)} | given


def _storage(kind: str, source: str, given: Mapping[str, Any]) -> Location:
    values = given
    if source and kind == SEARCHES:
        try:
            space = read_space(source, given)
            source, values = space.base or "", space.settings
        except UserError:  # It lacks the model that was typed at first.
            source = ""
    values = flatten(read_config(source, values)) if source else values
    return storage_at(convert("run.storage", values.get("run.storage"), str | None))


def _require_stored(record: RunRecord, kind: str) -> None:
    folder = record.folder
    if not record.values:
        known = [each.name for each in folder.parent.children()]
        hint = suggest(folder.name, known) if 0 < len(known) < 200 else ""
        raise UserError(
            f"{folder.parent} has no '{folder.name}'. {hint} Give its run.storage if it had one, "
            f"or {_EXAMPLES[kind]}, to start anew.".replace("  ", " ")
        )
    if not (folder / _FILES[kind]).is_file():
        raise UserError(
            f"'{folder.name}' is from a release that did not keep its command. Give that in full."
        )
