"""Scores in MLflow: a run with the report, and a tag on each model version that was scored."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlflow import MlflowClient

from raydehaze.evaluation.harm import HARM_SCORES
from raydehaze.evaluation.metrics import METRICS
from raydehaze.inference.dehazer import ROUTE_VERSION
from raydehaze.storage.location import digest
from raydehaze.tracking.card import with_test_scores
from raydehaze.tracking.registry import split_version
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import open_client

_TAG = "scores."
_SCORES = (*METRICS, *HARM_SCORES, "map")
_SCORES_ON_A_CARD = 10
_EXPERIMENT = "raydehaze-evaluations"


def log_evaluation(result: Mapping[str, Any], files: Mapping[str, bytes]) -> str:
    """The run's id. Each row's `version` names its registered model, if it has one."""
    client, rows = open_client(), result["results"]
    setting = {key: result[key] for key in ("data", "split", "data_key", "protocol")}
    config = setting | {"models": [row["version"] or row["model"] for row in rows]}
    config["run"] = {"experiment": _EXPERIMENT}
    with TrackedRun.open(client, None, "evaluation", config, {}) as run:
        with tempfile.TemporaryDirectory() as scratch:
            for name, data in files.items():
                Path(scratch, name).write_bytes(data)
            client.log_artifacts(run.id, scratch)
        for row in (row for row in rows if row["version"]):
            name, version = split_version(row["version"])
            scores = {key: row[key] for key in _SCORES if row.get(key) is not None}
            run.log_metrics({f"{name}/v{version}/{key}": scores[key] for key in scores}, 0)
            record = setting | scores | {"images": row["images"], "seen": len(row["seen"] or [])}
            key = _TAG + digest([result["data_key"], result["protocol"], ROUTE_VERSION])[:8]
            client.set_model_version_tag(
                name, version, key, json.dumps(record | {"run_id": run.id})
            )
            card = client.get_model_version(name, version).description or ""
            records = list(stored_scores(client, row["version"]).values())[-_SCORES_ON_A_CARD:]
            client.update_model_version(name, version, with_test_scores(card, records))
    return run.id


def stored_scores(client: MlflowClient, model: str) -> dict[str, dict[str, Any]]:
    """A version's latest scores, by a key of the data and the protocol."""
    tags = client.get_model_version(*split_version(model)).tags
    return {key: json.loads(text) for key, text in tags.items() if key.startswith(_TAG)}
