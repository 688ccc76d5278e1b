"""`list`, `register` and `prune`, and what outlives `prune` and `mlflow gc`."""

import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TINY_SGDN, photo, write_pairs

import raydehaze
from raydehaze.cli import render
from raydehaze.cluster.scope import cluster_scope
from raydehaze.errors import UserError
from raydehaze.storage.lease import lease_run
from raydehaze.storage.location import Location
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import open_client, tracking_uri


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYDEHAZE_HOME", str(folder := tmp_path / "home"))
    return folder


@pytest.mark.slow
def test_after_prune_and_gc_models_load_and_a_stopped_run_resumes(fresh, tmp_path, monkeypatch):
    def settings(name, first):
        write_pairs(Location.of(name), 4, first=first)
        return TINY_SGDN | {"data.uri": name, "run.name": name, "run.register": name}

    def unplug(*_):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:1")  # A Jobs server's, which is not used.
    with cluster_scope():
        done = raydehaze.train("sgdn-small", settings("done", 0))
        with monkeypatch.context() as patch:
            patch.setattr(TrackedRun, "flush", unplug)
            with pytest.raises(KeyboardInterrupt):
                raydehaze.train("sgdn-small", settings("cut", 10))
        (fresh / "datasets/mine").mkdir()
        listed = raydehaze.list(["runs", "models"])
        assert [(run["state"], run["steps"]) for run in listed["runs"]] == [
            ("finished", 4),
            ("stopped", 4),
        ]
        assert listed["runs"][0]["score"] == done["metrics"]["score"]
        assert "models:/done/1" in render.listed(listed)

        before, shown = set(fresh.rglob("*")), raydehaze.prune()
        assert set(fresh.rglob("*")) == before
        with lease_run(Location.of(fresh / "runs/done")):
            assert raydehaze.list("runs")["runs"][-1]["state"] == "running"
            assert raydehaze.prune(yes=True)["items"] == []
        assert raydehaze.prune(yes=True)["items"] == shown["items"]
        assert [item["kind"] for item in shown["items"]] == ["checkpoints", "checkpoints", "cache"]
        assert not any(Path(item["path"]).exists() for item in shown["items"])
        assert len(list(fresh.glob("datasets/*"))) == 3  # The stopped run's two, and the user's.

        client = open_client()
        for run in client.search_runs([client.get_experiment_by_name("raydehaze").experiment_id]):
            client.delete_run(run.info.run_id)
        stores = ["--backend-store-uri", tracking_uri(), "--tracking-uri", tracking_uri()]
        subprocess.run([sys.executable, "-m", "mlflow", "gc", *stores], check=True)
        assert not (fresh / "mlflow-artifacts" / done["run_id"] / "artifacts").exists()

        picture = raydehaze.load(done["bundle"])(photo(0))
        assert (raydehaze.load(done["model"])(photo(0)) == picture).all()
        monkeypatch.chdir(fresh)
        assert raydehaze.train("", {"run.name": "cut"})["resumed_from"] == 4


def test_a_bundle_from_elsewhere_is_registered_and_its_loss_is_named(fresh, tmp_path):
    assert raydehaze.list() == {"runs": [], "searches": [], "models": []}
    bundle = shutil.copytree(Path(raydehaze.__file__).with_name("starter"), tmp_path / "theirs")
    model = raydehaze.register(str(bundle), "theirs.v2")["model"]
    shutil.rmtree(bundle)
    raydehaze.promote(model)
    [row] = raydehaze.list("models")["models"]
    assert (row["model"], row["aliases"], row["bytes"] > 1e6) == (model, ["champion"], True)
    assert (raydehaze.load(model)(photo(0)) == raydehaze.load()(photo(0))).all()

    shutil.rmtree(fresh / "mlflow-artifacts")
    with pytest.raises(UserError, match="is empty"):
        raydehaze.load(model)


def test_an_old_database_gets_its_upgrade_command(tmp_path, monkeypatch):
    open_client()
    (home := tmp_path / "old").mkdir()
    own = tracking_uri().removeprefix("sqlite:///")
    monkeypatch.setenv("RAYDEHAZE_HOME", str(home))
    with sqlite3.connect(home / "mlflow.db") as old, sqlite3.connect(own) as current:
        current.backup(old)
        old.execute("UPDATE alembic_version SET version_num = '451aebb31d03'")
    with pytest.raises(UserError, match=f"mlflow db upgrade sqlite:///{home}/mlflow.db"):
        raydehaze.list("models")
