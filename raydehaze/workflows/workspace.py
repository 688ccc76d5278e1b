"""The groundwork that `train` and `tune` share: storage, data, depth and the MLflow run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from raydehaze.claim import claim_run
from raydehaze.cluster import session
from raydehaze.cluster.access import require_access
from raydehaze.cluster.resources import plan_workers
from raydehaze.cluster.scope import cluster_scope
from raydehaze.config.fields import to_plain
from raydehaze.config.schema import Config
from raydehaze.data.dataset import DatasetRef, read_dataset_manifest
from raydehaze.data.sources import Source
from raydehaze.errors import UserError
from raydehaze.inference.bundle import Bundle
from raydehaze.recipes import RECIPES
from raydehaze.storage import Location, home
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import open_client
from raydehaze.training.job import Job
from raydehaze.workflows.models import load_bundle
from raydehaze.workflows.prepare import ensure_prepared, find_data, sample_files
from raydehaze.workflows.run_record import RunRecord, code_version, identity


def data_location(config: Config) -> Location:
    if config.data.uri is None:
        raise UserError("Name the training pairs with data.uri=FOLDER or data.uri=s3://...")
    return Location.of(config.data.uri)


class Workspace:
    """Making one refuses whatever can be refused without a cluster."""

    def __init__(self, config: Config, kind: str, also_fixed: Mapping[str, Any]) -> None:
        """`also_fixed` must stay the same when the run is resumed, as its config must."""
        self.config, self.name, self._data = config, str(config.run.name), data_location(config)
        self.storage = Location.of(config.run.storage) if config.run.storage else home()
        self.folder = self.storage / kind / self.name
        self._found = _trainable(find_data(self._data))
        self.storage.check_writable()
        self.record = RunRecord(self.folder)
        self._identity = identity(config) | dict(also_fixed)
        self.record.require_same(self._identity, type(config))
        self._initial = None if self.record.values else _initial_bundle(config)
        self._client = open_client()

    @contextmanager
    def open(self, needs_cluster: bool) -> Iterator[tuple[Job, TrackedRun]]:
        with cluster_scope():
            if needs_cluster:
                self._check_cluster()
            dataset = ensure_prepared(self._found, self.storage)
            _require_both_splits(dataset)
            with claim_run(self.folder) as claim:
                self.record.reload()  # Another driver may have had the run until now.
                fixed = self._identity | {"the data's fingerprint": dataset.fingerprint}
                self.record.require_same(fixed, type(self.config))
                start = self.folder / "initial"
                if self._initial:
                    self._initial.save(start)
                tags = {"dataset": self._data.uri, "fingerprint": dataset.fingerprint}
                tags |= code_version()
                run_id, plain = self.record.values.get("run_id"), to_plain(self.config)
                run = TrackedRun.open(self._client, run_id, self.name, plain, tags, claim.require)
                with run:
                    self.record.update(identity=fixed, run_id=run.id)
                    start_from = start if self.config.train.init_from else None
                    job = Job(self.config, dataset, self.folder, start_from, claim=claim)
                    yield replace(job, provenance=tags | {"run_id": run.id}), run

    def _check_cluster(self) -> None:
        session.connect()
        nodes, files = len(session.live_nodes()), sample_files(self._found)
        require_access(files, self.storage)  # Before any node is started for the run.
        plan_workers(self.config)
        if len(session.live_nodes()) != nodes:
            require_access(files, self.storage)


def _trainable(data: DatasetRef | Source) -> DatasetRef | Source:
    if isinstance(data, Source) and not any(match.clear for match in data.pairing.matches):
        raise UserError(
            f"{data.label} has no clear images, so it can be scored but not trained on. Name "
            "pairs like hazy/1.png and clear/1.png, or make them with `synthesize`."
        )
    return data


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
