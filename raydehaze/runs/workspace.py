"""The groundwork that `train` and `tune` share: storage, data, lease and the MLflow run."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from raydehaze.cluster import session
from raydehaze.cluster.access import require_access
from raydehaze.cluster.resources import plan_workers
from raydehaze.cluster.scope import cluster_scope
from raydehaze.config.code import targets_in
from raydehaze.config.fields import to_plain
from raydehaze.config.identity import identity
from raydehaze.config.schema import Config
from raydehaze.errors import UserError
from raydehaze.inference.bundle import Bundle
from raydehaze.loading import load_bundle
from raydehaze.networks import NETWORKS
from raydehaze.networks.configs import recipe_for
from raydehaze.progress import console
from raydehaze.runs.naming import origin_of
from raydehaze.runs.record import FINGERPRINT, RunRecord, code_version, storage_at
from raydehaze.runs.training_data import TrainingData
from raydehaze.storage.lease import lease_run
from raydehaze.storage.manifest import stored_kind
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import check_registry, open_client, serving_hint
from raydehaze.training.job import Job


class Workspace:
    """Making one refuses whatever can be refused without a cluster."""

    def __init__(
        self,
        config: Config,
        kind: str,
        name: str,
        also_fixed: Mapping[str, Any],
        seed: int = 0,
        trust_code: bool = False,
    ) -> None:
        """`also_fixed` must stay the same when the run is resumed, as its config must."""
        self.config, self.name = replace(config, run=replace(config.run, name=name)), name
        if config.run.register:
            check_registry()
        self.storage = storage_at(config.run.storage)
        self.folder = self.storage / kind / self.name
        self._data = TrainingData.find(config.data)
        self.storage.check_writable()
        self.record = RunRecord(self.folder)
        self._identity = identity(config) | dict(also_fixed)
        self.record.require_same(self._identity, type(config))
        if targets_in(config):
            recipe_for(config).check()
        self._initial = None if self.record.values else _first_weights(config, trust_code)
        self._origin = (
            self.record.values.get("origin", {}) if self.record.values else origin_of(config, seed)
        )
        self._client = open_client()

    @contextmanager
    def open(self, needs_cluster: bool) -> Iterator[tuple[Job, TrackedRun]]:
        with cluster_scope():
            if needs_cluster:
                self._check_cluster()
            with lease_run(self.folder) as lease:  # First, so that `prune` spares the shards.
                data = self._data.prepare(self.storage)
                self.record.reload()  # Another driver may have had the run until now.
                fixed = self._identity | {FINGERPRINT: data.fingerprint}
                self.record.require_same(fixed, type(self.config))
                start = self.folder / "initial"
                if self._initial:
                    self._initial.save(start)
                tags = {"dataset": self._data.label, "fingerprint": data.fingerprint}
                tags |= code_version()
                run_id, plain = self.record.values.get("run_id"), to_plain(self.config)
                run = TrackedRun.open(self._client, run_id, self.name, plain, tags, lease.require)
                with run:
                    used = [each.folder.uri for each in (*data.pairs, data.photos) if each]
                    state: dict[str, Any] = {"datasets": used, "sources": self._data.label}
                    state |= {"finished": False} if needs_cluster else {}
                    self.record.update(identity=fixed, origin=self._origin, run_id=run.id, **state)
                    start_from = start if self.config.train.init_from else None
                    inputs = {"pretrained": start} if stored_kind(start) else {}
                    job = Job(self.config, data, self.folder, start_from, inputs, lease=lease)
                    yield replace(job, provenance=tags | {"run_id": run.id}), run

    def announce(self, activity: str, verb: str, run: TrackedRun) -> None:
        command = ["raydehaze", verb, f"run.name={self.name}"]
        command += [f"run.storage={self.storage}"] * bool(self.config.run.storage)
        console.print(f"{activity} '{self.name}'. If it stops: {shlex.join(command)}")
        console.print(f"MLflow: {run.link}{serving_hint()}")

    def _check_cluster(self) -> None:
        session.connect()
        nodes, files = len(session.live_nodes()), self._data.sample_files()
        require_access(files, self.storage)  # Before any node is started for the run.
        plan_workers(self.config)
        if len(session.live_nodes()) != nodes:
            require_access(files, self.storage)


def _first_weights(config: Config, trust_code: bool) -> Bundle | None:
    """`train.init_from`, or else the published weights that the recipe builds on."""
    if config.train.init_from is None:
        model = NETWORKS[config.network].recipe_class().pretrained(config)
        return Bundle(config.network, model) if model else None
    bundle = load_bundle(config.train.init_from, trust_code)
    if bundle.network != config.network:
        raise UserError(
            f"train.init_from has the network {bundle.network}, and this config has "
            f"{config.network}. Train a preset of its own network."
        )
    recipe_for(config).start_from(bundle.model)  # Refuses weights that misfit.
    return bundle
