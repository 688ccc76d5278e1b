"""`run`: a pipeline's stages in order, skipping those whose inputs and outputs are unchanged."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raydehaze.cluster.scope import cluster_scope
from raydehaze.config.fields import flatten
from raydehaze.errors import UserError, suggest
from raydehaze.pipeline.runner import run_stage
from raydehaze.pipeline.spec import load_pipeline, resolve
from raydehaze.results import Ran, StageResult
from raydehaze.runs.record import storage_at
from raydehaze.storage.receipts import Receipts


def run(
    pipeline: str, overrides: Mapping[str, Any] | None = None, *, trust_code: bool = False
) -> Ran:
    loaded = load_pipeline(pipeline, overrides or {})
    folder = storage_at((overrides or {}).get("run.storage")) / "pipelines" / loaded.name
    known, stages, failed = dict(loaded.params), list[StageResult](), list[str]()
    with cluster_scope():
        for stage in loaded.stages:
            lookup = functools.partial(_lookup, known | {"folder": (folder / stage.name).uri})
            ready = replace(stage, arguments=resolve(stage.arguments, lookup))
            stages.append(run_stage(loaded.name, ready, Receipts(folder / ".finished"), trust_code))
            known |= flatten({stage.name: stages[-1]["result"]})
            if failed := stages[-1]["result"].get("failed", []):
                break
    return {"stages": stages, "failed": failed}


def _lookup(known: Mapping[str, Any], reference: str) -> Any:
    if reference not in known:
        raise UserError(f"${{{reference}}} has no value. {suggest(reference, known)}")
    return known[reference]
