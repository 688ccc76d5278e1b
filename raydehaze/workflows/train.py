"""`train`: prepare, train, validate, track and register."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raydehaze.cluster import session
from raydehaze.cluster.resources import plan_workers, require_shared
from raydehaze.cluster.trainer import train_on_cluster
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
from raydehaze.training.job import Job, Outcome, Report
from raydehaze.workflows.models import load_bundle
from raydehaze.workflows.prepare import ensure_prepared
from raydehaze.workflows.progress import console, progress_bar
from raydehaze.workflows.run_record import RunRecord, code_version, identity


def train(config: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Train a preset or YAML file. `overrides` maps dotted keys to values."""
    settings = load_config(config, overrides)
    if settings.data.uri is None:
        raise UserError("Name the training pairs with data.uri=FOLDER or data.uri=s3://...")
    data = Location.of(settings.data.uri)
    storage = Location.of(settings.run.storage) if settings.run.storage else home()
    name = (
        settings.run.name
        or f"{settings.network}-{time.strftime('%Y%m%d-%H%M')}-{secrets.token_hex(2)}"
    )
    settings = replace(settings, run=replace(settings.run, name=name))
    folder = storage / "runs" / name
    storage.check_writable()
    record = RunRecord(folder)
    record.require_same(identity(settings))
    initial = None if record.values else _initial_bundle(settings)
    client = open_client()

    with session.scope():
        dataset = ensure_prepared(data, storage)
        _require_both_splits(dataset)
        record.require_same(identity(settings, dataset.fingerprint))
        provenance = {"dataset": data.uri, "fingerprint": dataset.fingerprint, **code_version()}
        if "outcome" not in record.values:
            session.connect()
            require_shared(storage)
            plan_workers(settings)
        if initial:
            initial.save(folder / "initial")
        run_id = record.values.get("run_id")
        with TrackedRun.open(client, run_id, name, to_plain(settings), provenance) as run:
            record.update(identity=identity(settings, dataset.fingerprint), run_id=run.id)
            if outcome := record.values.get("outcome"):
                console.print(f"The run '{name}' is already complete.")
                outcome = outcome | {"resumed_from": outcome["steps"]}
            else:
                console.print(f"Training '{name}'. If it stops, resume with run.name={name}")
                start = folder / "initial" if settings.train.init_from else None
                job = Job(settings, dataset, folder, start, {}, provenance | {"run_id": run.id})
                outcome = _finish(job, run)
                record.update(outcome=outcome)
            bundle, registry_name = folder / "model", settings.run.register
            model = register(run, bundle, registry_name) if registry_name else bundle.uri
    where = {"model": model, "bundle": bundle.uri, "run": name, "run_id": run.id}
    return where | outcome | {"mlflow": ui_command()}


def run_job(job: Job, run: TrackedRun, label: str = "Training", prefix: str = "") -> Outcome:
    """Train on the cluster, with a progress bar and curves under `prefix` in MLflow."""
    latest: dict[str, float] = {}
    with progress_bar(label) as update:

        def track(report: Report) -> None:
            latest.update(report.metrics)
            shown = {"loss": "loss/total", "PSNR": "validation/psnr"}
            notes = [f"{word} {latest[key]:.4g}" for word, key in shown.items() if key in latest]
            update(report.progress, ", ".join([f"step {report.step}", *notes]))
            run.log(report, prefix)

        return train_on_cluster(job, plan_workers(job.config), track)


def _finish(job: Job, run: TrackedRun) -> dict[str, Any]:
    outcome = run_job(job, run)
    copy_bundle(outcome.best, job.folder / "model")
    run.log_metrics({f"best/{k}": value for k, value in outcome.metrics.items()}, outcome.best_step)
    return {
        "steps": outcome.steps,
        "resumed_from": outcome.resumed_from,
        "best_step": outcome.best_step,
        "metrics": outcome.metrics,
    }


def _initial_bundle(config: Config) -> Bundle | None:
    """Checked here, so that weights that do not fit are refused before Ray starts."""
    if config.train.init_from is None:
        return None
    bundle = load_bundle(config.train.init_from)
    if bundle.network != config.network:
        raise UserError(f"train.init_from is a {bundle.network} model, not {config.network}.")
    RECIPES[config.network](config, {}).start_from(bundle.model)
    return bundle


def _require_both_splits(dataset: DatasetRef) -> None:
    splits = read_dataset_manifest(dataset.folder)["splits"]
    if not splits["train"] or not splits["validation"]:
        raise UserError(
            "Training needs at least two different clear images outside any test folder, one to "
            f"learn from and one to validate on. The pairs here are {splits}."
        )
