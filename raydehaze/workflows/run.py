"""`run`: a pipeline's stages in order, skipping those whose inputs and outputs are unchanged."""

import functools
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from raydehaze.cluster.scope import cluster_scope
from raydehaze.config.fields import Typed, convert, flatten, without_defaults
from raydehaze.data.sources import is_table, scan
from raydehaze.errors import UserError, suggest
from raydehaze.inference.baselines import BASELINES
from raydehaze.inference.bundle import hash_weights
from raydehaze.loading import STARTER, is_registered, load_bundle
from raydehaze.networks.configs import load_config
from raydehaze.pipeline.spec import Stage, load_pipeline, resolve, workflow
from raydehaze.progress import console
from raydehaze.runs.identity import safe_name
from raydehaze.storage.location import Location, digest, home
from raydehaze.tracking.registry import pin
from raydehaze.tracking.store import tracking_uri

_INPUTS = (
    *("source", "hazy", "clear", "depth", "masks", "depth_maps", "boxes", "frames", "images"),
    *("data", "model", "models", "data.uri", "data.photos", "train.init_from"),
)
_MODELS = ("model", "models", "train.init_from")
_ALWAYS_RUN = ("tune", "promote")  # What they depend on is in their own records.
_OUTPUTS = ("out", "dataset", "bundle", "model")


def run(pipeline: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    loaded = load_pipeline(pipeline, overrides or {})
    storage = (overrides or {}).get("run.storage")
    folder = (Location.of(storage) if storage else home()) / "pipelines" / loaded.name
    known = dict(loaded.params)
    stages: list[dict[str, Any]] = []
    with cluster_scope():
        for stage in loaded.stages:
            lookup = functools.partial(_lookup, known | {"folder": (folder / stage.name).uri})
            arguments = resolve(stage.arguments, lookup)
            result, skipped = _run_stage(
                loaded.name, Stage(stage.name, stage.verb, arguments), folder
            )
            known |= flatten({stage.name: result})
            stages.append(
                {"name": stage.name, "verb": stage.verb, "skipped": skipped, "result": result}
            )
            if result.get("failed"):
                break
    return {"stages": stages, "failed": stages[-1]["result"].get("failed", []) if stages else []}


def _lookup(known: Mapping[str, Any], reference: str) -> Any:
    if reference not in known:
        raise UserError(f"${{{reference}}} has no value. {suggest(reference, known)}")
    return known[reference]


def _run_stage(pipeline: str, stage: Stage, folder: Location) -> tuple[dict[str, Any], bool]:
    arguments = settings = _typed(stage)
    if stage.verb == "dehaze":  # So that a release with other weights does the stage again.
        arguments.setdefault("model", STARTER)
    if stage.verb == "train":
        settings = without_defaults(load_config(arguments["config"], arguments["overrides"]))
    key = digest([stage.verb, settings, _stamps(settings, _INPUTS), tracking_uri()])
    record = folder / ".finished" / f"{stage.name}-{key}.json"
    if record.is_file():
        finished = record.read_json()
        if finished["outputs"] == _stamps(finished["result"], _OUTPUTS):
            console.print(f"{stage.name}: up to date")
            return finished["result"], True
    console.print(f"{stage.name}: running")
    if stage.verb == "train" and not settings.get("run.name"):  # So that a rerun resumes it.
        arguments["overrides"]["run.name"] = safe_name(f"{pipeline}-{stage.name}", key)
    result = workflow(stage.verb)(**arguments)
    if not result.get("failed") and stage.verb not in _ALWAYS_RUN:
        record.write_json({"result": result, "outputs": _stamps(result, _OUTPUTS)})
    return result, False


def _typed(stage: Stage) -> dict[str, Any]:
    kinds = typing.get_type_hints(workflow(stage.verb))
    arguments = {}
    for name, value in stage.arguments.items():
        kind = kinds[name]
        if kind == Sequence[str]:
            kind, value = tuple[str, ...], _as_list(value)
        arguments[name] = convert(f"{stage.name}.{name}", value, kind)
    return arguments


def _as_list(value: Any) -> Any:
    """One text stands for a list of one, unless it was typed as [a, b]."""
    is_list = not isinstance(value, str) or (isinstance(value, Typed) and value.startswith("["))
    return value if is_list else [str(value)]


def _stamps(values: Mapping[str, Any], keys: Sequence[str]) -> list[str]:
    """The present state of the files, folders and models that these keys name."""
    return [
        _model_stamp(name) if key in _MODELS else _file_stamp(name)
        for key in keys
        if (named := values.get(key))
        for name in ([named] if isinstance(named, str) else named)
    ]


def _model_stamp(name: str) -> str:
    if name in BASELINES:
        return name
    if name == STARTER:
        return hash_weights(load_bundle(name).model)
    if not is_registered(name):
        return _file_stamp(name)
    try:
        return pin(name)
    except UserError:
        return "missing"


def _file_stamp(name: str) -> str:
    location = Location.of(name)
    # A table's images lie elsewhere.
    return scan(location).stamp if is_table(location) else location.stamp()
