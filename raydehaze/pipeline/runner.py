"""Runs one stage, unless its inputs and outputs are as they were when it last finished."""

import inspect
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from raydehaze.config.code import Target
from raydehaze.config.fields import convert, flatten, to_plain
from raydehaze.config.identity import identity
from raydehaze.data.sources import stamp_of
from raydehaze.loading import model_stamp
from raydehaze.networks.configs import load_config
from raydehaze.pipeline.spec import INPUTS, MODELS, Stage, listed, workflow
from raydehaze.progress import console
from raydehaze.results import StageResult
from raydehaze.runs.naming import find_name
from raydehaze.runs.record import RUNS
from raydehaze.storage.location import Location, digest
from raydehaze.storage.receipts import Receipts
from raydehaze.tracking.store import tracking_uri

_ALWAYS_RUN = ("tune", "promote")  # What they depend on is in their own records.
_OUTPUTS = ("out", "dataset", "bundle", "model", "models")


def run_stage(pipeline: str, stage: Stage, receipts: Receipts, trust_code: bool) -> StageResult:
    verb = workflow(stage.verb)
    call = inspect.signature(verb).bind(**_typed(stage))
    call.apply_defaults()  # They are part of the key, because a release may change them.
    arguments = settings = inputs = call.arguments
    if stage.verb == "train":
        config = load_config(arguments["config"], arguments["overrides"])
        settings, inputs = identity(config) | to_plain(config.run), flatten(to_plain(config))
        settings["seeds"] = arguments["seeds"] = (
            1 if arguments["seeds"] is None else arguments["seeds"]
        )
    stamps = _stamps(inputs, INPUTS) + _code_of(arguments.get("metrics", ()))
    key = digest([stage.name, stage.verb, settings, stamps, tracking_uri()])
    done = receipts.find(key)
    if skipped := bool(done) and done["outputs"] == _stamps(done["result"], _OUTPUTS):
        console.print(f"{stage.name}: up to date")
        result = done["result"]
    else:
        console.print(f"{stage.name}: running")
        if stage.verb == "train" and not config.run.name:  # So that a rerun resumes it.
            name = find_name(f"{pipeline}-{stage.name}", RUNS, config)
            arguments["overrides"]["run.name"] = name
        if "trust_code" in arguments:
            arguments["trust_code"] |= trust_code
        result = verb(**arguments)
        if not result.get("failed") and stage.verb not in _ALWAYS_RUN:
            receipts.add({key: {"result": result, "outputs": _stamps(result, _OUTPUTS)}})
    return {"name": stage.name, "verb": stage.verb, "skipped": skipped, "result": result}


def _typed(stage: Stage) -> dict[str, Any]:
    kinds = typing.get_type_hints(workflow(stage.verb))
    arguments: dict[str, Any] = {}
    for name, value in stage.arguments.items():
        kind = kinds[name]
        key = f"{stage.name}.{name}"
        if kind == Sequence[str | Sequence[str]] and isinstance(value, list):
            arguments[name] = [_texts(key, each) for each in value]
        elif any(typing.get_origin(each) is Sequence for each in (kind, *typing.get_args(kind))):
            arguments[name] = _texts(key, value)
        else:
            arguments[name] = convert(key, value, kind)
    return arguments


def _texts(key: str, value: Any) -> tuple[str, ...]:
    return convert(key, listed(value), tuple[str, ...]) if listed(value) else ()


def _stamps(values: Mapping[str, Any], keys: Sequence[str]) -> list[str]:
    """The present state of the files, folders and models that these keys name."""
    return [
        model_stamp(name) if key in MODELS else stamp_of(Location.of(name))
        for key in keys
        for name in listed(values.get(key))
    ]


def _code_of(metrics: Sequence[str]) -> list[str]:
    return [Target.parse("metrics", each).identity() for each in metrics if ":" in each]
