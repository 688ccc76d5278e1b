"""Scores in MLflow: a run with the report, one for each row, and a tag on each model version."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlflow import MlflowClient

from raydehaze.errors import abridge, legible
from raydehaze.evaluation.harm import HARM_SCORES
from raydehaze.inference.dehazer import ROUTE_VERSION
from raydehaze.storage.location import digest
from raydehaze.tracking.card import with_test_scores
from raydehaze.tracking.registry import split_version
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import open_client

_TAG = "scores."
_SETTING = ("data", "split", "data_key", "protocol")
_SCORES_ON_A_CARD, _MOST_IN_A_TITLE = 10, 200
_EXPERIMENT = "raydehaze-evaluations"


def log_evaluation(result: Mapping[str, Any], files: Mapping[str, bytes]) -> str:
    """The id of the report's run. The rows' runs share their metrics' names, so they sort."""
    client, sets = open_client(), {each["data"]: each for each in result["sets"]}
    methods = abridge(dict.fromkeys(row["name"] for row in result["results"]), 4)
    title = f"Report: {methods} on {abridge(each['name'] for each in sets.values())}"
    models = list(dict.fromkeys(row["version"] or row["model"] for row in result["results"]))
    with (
        _open(client, title, result, {"models": models}) as report,
        tempfile.TemporaryDirectory() as scratch,
    ):
        for name, data in files.items():
            Path(scratch, name).write_bytes(data)
        client.log_artifacts(report.id, scratch)
    keys = [*(column["name"] for column in result["metrics"]), *HARM_SCORES]
    for row in result["results"]:
        setting = sets[row["data"]] | {"protocol": result["protocol"]}
        scores = {key: row[key] for key in keys if row[key] is not None}
        details = {"model": row["version"] or row["model"], "method": row["name"]}
        title = f"{row['label']} on {setting['name']}"
        with _open(client, title, setting, details | {"report": report.id}) as run:
            run.log_metrics(scores, 0)
        if row["version"]:
            record = {key: setting[key] for key in (*_SETTING, "images")} | scores
            _note(
                client,
                row["version"],
                record | {"seen": len(row["seen"] or []), "run_id": report.id},
            )
    return report.id


def _open(
    client: MlflowClient, title: str, setting: Mapping[str, Any], details: Mapping[str, Any]
) -> TrackedRun:
    config = {key: setting[key] for key in _SETTING} | {
        **details,
        "run": {"experiment": _EXPERIMENT},
    }
    tags = {"dataset": config["data"], "fingerprint": config["data_key"], "split": config["split"]}
    return TrackedRun.open(client, None, legible(title)[:_MOST_IN_A_TITLE], config, tags)


def _note(client: MlflowClient, model: str, record: dict[str, Any]) -> None:
    """Scores that only an earlier evaluation of the same images asked for are kept."""
    name, version = split_version(model)
    key = _TAG + digest([record["data_key"], record["protocol"], ROUTE_VERSION])[:8]
    stored = stored_scores(client, model)
    stored[key] = stored.get(key, {}) | record
    client.set_model_version_tag(name, version, key, json.dumps(stored[key]))
    card = client.get_model_version(name, version).description or ""
    records = list(stored.values())[-_SCORES_ON_A_CARD:]
    client.update_model_version(name, version, with_test_scores(card, records))


def stored_scores(client: MlflowClient, model: str) -> dict[str, dict[str, Any]]:
    """A version's latest scores, by a key of the data and the protocol."""
    tags = client.get_model_version(*split_version(model)).tags
    return {key: json.loads(text) for key, text in tags.items() if key.startswith(_TAG)}
