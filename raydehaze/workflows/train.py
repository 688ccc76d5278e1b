"""`train`: prepare, train, validate, track and register."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raydehaze.cluster import session
from raydehaze.cluster.resources import plan_workers, require_shared
from raydehaze.config.fields import to_plain
from raydehaze.config.schema import Config
from raydehaze.data.dataset import DatasetRef, read_dataset_manifest
from raydehaze.errors import UserError
from raydehaze.inference.bundle import Bundle, copy_bundle
from raydehaze.recipes import RECIPES, load_config
from raydehaze.storage import Location, home
from raydehaze.tracking.registry import register
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import open_client, ui_command
from raydehaze.training.job import Job
from raydehaze.workflows.depth import DepthPipeline
from raydehaze.workflows.jobs import run_job
from raydehaze.workflows.models import load_bundle
from raydehaze.workflows.prepare import ensure_prepared
from raydehaze.workflows.progress import console
from raydehaze.workflows.run_record import RunRecord, code_version, identity

_LEAST_TIME_SHARE = 0.1  # For the last stage, however long the ones before it took.


def train(config: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Train a preset or YAML file. `overrides` maps dotted keys to values."""
    settings, name = _named(load_config(config, overrides))
    if settings.data.uri is None:
        raise UserError("Name the training pairs with data.uri=FOLDER or data.uri=s3://...")
    data = Location.of(settings.data.uri)
    storage = Location.of(settings.run.storage) if settings.run.storage else home()
    folder = storage / "runs" / name

    # Whatever can be refused without a cluster is refused before one starts.
    storage.check_writable()
    record = RunRecord(folder)
    record.require_same(identity(settings))
    initial = None if record.values else _initial_bundle(settings)
    depth = DepthPipeline.needed_by(settings, storage, folder)
    client = open_client()

    with session.scope():
        dataset = ensure_prepared(data, storage)
        _require_both_splits(dataset)
        record.require_same(same := identity(settings, dataset.fingerprint))
        if finished := record.values.get("outcome"):
            console.print(f"The run '{name}' is already complete.")
        else:
            session.connect()
            require_shared(storage)
            plan_workers(settings)
            console.print(f"Training '{name}'. If it stops, resume with run.name={name}")
        if initial:
            initial.save(folder / "initial")
        provenance = {"dataset": data.uri, "fingerprint": dataset.fingerprint, **code_version()}
        run_id = record.values.get("run_id")
        with TrackedRun.open(client, run_id, name, to_plain(settings), provenance) as run:
            record.update(identity=same, run_id=run.id)
            if finished:
                outcome = finished | {"resumed_from": finished["steps"]}
            else:
                start = folder / "initial" if settings.train.init_from else None
                job = Job(settings, dataset, folder, start, {}, provenance | {"run_id": run.id})
                outcome = _run_stages(job, depth, run, record)
            bundle, registry_name = folder / "model", settings.run.register
            model = register(run, bundle, registry_name) if registry_name else bundle.uri
    where = {"model": model, "bundle": bundle.uri, "run": name, "run_id": run.id}
    return where | outcome | {"mlflow": ui_command()}


def _named(config: Config) -> tuple[Config, str]:
    fresh = f"{config.network}-{time.strftime('%Y%m%d-%H%M')}-{secrets.token_hex(2)}"
    name = config.run.name or fresh
    return replace(config, run=replace(config.run, name=name)), name


def _run_stages(
    job: Job, depth: DepthPipeline | None, run: TrackedRun, record: RunRecord
) -> dict[str, Any]:
    if depth:
        began = time.monotonic()
        job = depth.add_to(job, run)
        if (budget := job.config.train.minutes) and "minutes" not in record.values:
            left = budget - (time.monotonic() - began) / 60
            record.update(minutes=max(left, _LEAST_TIME_SHARE * budget))
    outcome = run_job(replace(job, minutes=record.values.get("minutes")), run.log)
    copy_bundle(outcome.best, job.folder / "model")
    run.log_metrics({f"best/{k}": value for k, value in outcome.metrics.items()}, outcome.best_step)
    fields = ("steps", "resumed_from", "best_step", "metrics")
    record.update(outcome=(summary := {name: getattr(outcome, name) for name in fields}))
    return summary


def _initial_bundle(config: Config) -> Bundle | None:
    if config.train.init_from is None:
        return None
    bundle = load_bundle(config.train.init_from)
    if bundle.network != config.network:
        raise UserError(f"train.init_from is a {bundle.network} model, not {config.network}.")
    RECIPES[config.network](config, {}).start_from(bundle.model)  # Refuses weights that misfit.
    return bundle


def _require_both_splits(dataset: DatasetRef) -> None:
    splits = read_dataset_manifest(dataset.folder)["splits"]
    if not splits["train"] or not splits["validation"]:
        raise UserError(
            "Training needs at least two different clear images outside any test folder, one to "
            f"learn from and one to validate on. The pairs here are {splits}."
        )
