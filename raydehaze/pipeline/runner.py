"""Runs one stage, unless its inputs and outputs are as they were when it last finished."""

import inspect
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from raydehaze.config.fields import Typed, convert, flatten, to_plain
from raydehaze.config.identity import identity
from raydehaze.data.sources import stamp_of
from raydehaze.loading import model_stamp
from raydehaze.networks.configs import load_config
from raydehaze.pipeline.spec import Stage, workflow
from raydehaze.progress import console
from raydehaze.results import StageResult
from raydehaze.runs.naming import find_name
from raydehaze.storage.location import Location, digest
from raydehaze.storage.receipts import Receipts
from raydehaze.tracking.store import tracking_uri

_INPUTS = (
    *("source", "hazy", "clear", "depth", "masks", "depth_maps", "boxes", "frames", "images"),
    *("data", "model", "models", "data.uri", "data.photos", "train.init_from"),
)
_MODELS = ("model", "models", "train.init_from")
_ALWAYS_RUN = ("tune", "promote")  # What they depend on is in their own records.
_OUTPUTS = ("out", "dataset", "bundle", "model")


def run_stage(pipeline: str, stage: Stage, receipts: Receipts, trust_code: bool) -> StageResult:
    verb = workflow(stage.verb)
    call = inspect.signature(verb).bind(**_typed(stage))
    call.apply_defaults()  # They are part of the key, because a release may change them.
    arguments = settings = inputs = call.arguments
    if stage.verb == "train":
        config = load_config(arguments["config"], arguments["overrides"])
        settings, inputs = identity(config) | to_plain(config.run), flatten(to_plain(config))
    key = digest([stage.name, stage.verb, settings, _stamps(inputs, _INPUTS), tracking_uri()])
    done = receipts.find(key)
    if skipped := bool(done) and done["outputs"] == _stamps(done["result"], _OUTPUTS):
        console.print(f"{stage.name}: up to date")
        result = done["result"]
    else:
        console.print(f"{stage.name}: running")
        if stage.verb == "train" and not config.run.name:  # So that a rerun resumes it.
            name = find_name(f"{pipeline}-{stage.name}", "runs", config)
            arguments["overrides"]["run.name"] = name
        if "trust_code" in arguments:
            arguments["trust_code"] |= trust_code
        result = verb(**arguments)
        if not result.get("failed") and stage.verb not in _ALWAYS_RUN:
            receipts.add({key: {"result": result, "outputs": _stamps(result, _OUTPUTS)}})
    return {"name": stage.name, "verb": stage.verb, "skipped": skipped, "result": result}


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
        model_stamp(name) if key in _MODELS else stamp_of(Location.of(name))
        for key in keys
        if (named := values.get(key))
        for name in ([named] if isinstance(named, str) else named)
    ]
