"""The private cluster, on machines as people have them."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
import torch
from commands import COMMAND, typed
from helpers import TINY_SGDN

import raydehaze
from raydehaze.cluster.scratch import scratch_folder
from raydehaze.errors import UserError

HOLDER = """
import pathlib, time
from raydehaze.cluster.scratch import scratch_folder
with scratch_folder() as folder:
    pathlib.Path(folder, "cached").touch()
    print(folder, flush=True)
    time.sleep(100)
"""
without_a_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")


@pytest.fixture
def long_tmpdir(tmp_path, monkeypatch):
    (folder := tmp_path / "var/folders/zz/zyxvpxvq6csfxvn_n0000000000000/T").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def as_on_a_mac(*arguments):
    """Ray counts a GPU, and torch has none."""
    variables = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}
    return subprocess.run([*COMMAND, *arguments], env=variables, capture_output=True, text=True)


@pytest.mark.slow
@without_a_gpu
def test_it_trains_on_the_cpu_and_says_why(long_tmpdir, pairs):
    training = ["train", "sgdn-small", *typed(TINY_SGDN | {"data.uri": pairs.uri}), "--json"]
    done = as_on_a_mac(*training)
    assert json.loads(done.stdout)["steps"] == 4, done.stderr
    assert done.stderr.count("Using the CPU, because the GPU cannot be used: ") == 1
    assert list(long_tmpdir.glob("ray*")) == []
    refused = as_on_a_mac(*training, "cluster.device=cuda")
    assert (refused.returncode, "GPU of this machine cannot be used" in refused.stderr) == (2, True)


@pytest.mark.slow
@without_a_gpu
def test_check_gives_each_failure_its_fix(long_tmpdir, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
    done = as_on_a_mac("check", "cluster.device=cuda", "run.storage=s3://absent/runs", "--json")
    failed = {
        f["check"]: f["detail"] for f in json.loads(done.stdout)["findings"] if not f["passed"]
    }
    assert (done.returncode, list(failed)) == (1, ["mlflow", "storage", "workers", "device"])
    assert "Set MLFLOW_TRACKING_URI" in failed["mlflow"]
    assert "create it" in failed["storage"]
    assert "nstall a" in failed["device"]


def test_check_refuses_a_key_that_it_would_not_use():
    with pytest.raises(UserError, match=r"takes no key 'train.lr'"):
        raydehaze.check({"train.lr": 1})


def test_a_databricks_registry_is_refused_before_training(pairs, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks://work")
    with pytest.raises(UserError, match=r"run\.register=null"):
        raydehaze.train("sgdn-small", {"data.uri": pairs.uri})


def hold_a_folder():
    driver = psutil.Popen([sys.executable, "-c", HOLDER], stdout=subprocess.PIPE, text=True)
    return driver, Path(driver.stdout.readline().strip())


def test_a_killed_drivers_folder_goes_by_itself(long_tmpdir):
    driver, short = hold_a_folder()
    assert len(str(short)) < 40
    assert len(list(long_tmpdir.glob("*/cached"))) == 1
    driver.kill()
    deadline = time.monotonic() + 30
    while short.is_symlink() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert (list(long_tmpdir.iterdir()), short.is_symlink()) == ([], False)


def test_the_next_run_clears_up_after_a_power_cut_and_only_that(long_tmpdir):
    (dead, left), (alive, in_use) = hold_a_folder(), hold_a_folder()
    (users := long_tmpdir / "raydehaze-ray-results").mkdir()
    for process in (*dead.children(), dead):
        process.kill()
    dead.wait()
    with scratch_folder():
        assert (left.is_symlink(), (in_use / "cached").exists()) == (False, True)
    assert set(long_tmpdir.iterdir()) == {users, in_use.resolve()}
    alive.kill()
