"""What an earlier release stored, made here by that release's own code, opens and goes on."""

import json
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pytest
from commands import COMMAND, Watched, typed
from helpers import TINY_HARMO, TINY_SGDN, photo

import raydehaze
from raydehaze.environment import environment
from raydehaze.evaluation.metrics import psnr
from raydehaze.tracking.store import open_client, tracking_uri

pytestmark = pytest.mark.slow
RELEASE = "62ed872"
DEHAZE = """
import sys, mlflow, numpy, raydehaze
file, model = sys.argv[1:]
numpy.save(file, {}(numpy.load(file)))
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    root, folder = Path(__file__).parents[1], tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=root, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the git history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@contextmanager
def using(release):
    """Ray's workers look in the driver's current folder first."""
    with chdir(release), environment(PYTHONPATH=str(release)):
        yield


def with_old(release, *command):
    with using(release):
        return subprocess.check_output(command, text=True)


def killed(release, folder, arguments, condition):
    with using(release):
        driver = Watched(arguments, folder)
    driver.until(condition)
    assert driver.process.poll() is None, driver.err.read_text()
    driver.process.kill()
    driver.until()
    driver.end_children()


@pytest.fixture(scope="module")
def settings(release, pairs, tmp_path_factory):
    shards = str(tmp_path_factory.mktemp("shards"))
    with_old(release, *COMMAND, "prepare", pairs.uri, "--out", shards)
    return TINY_SGDN | {"data.uri": shards, "train.checkpoint_every": 5, "train.log_every": 1}


def test_a_stopped_run_and_a_stopped_search_go_on(release, settings, home, tmp_path):
    run = settings | {"train.steps": 80, "run.name": "old"}
    killed(
        release,
        tmp_path,
        ["train", "sgdn", *typed(run)],
        lambda: any(home.glob("runs/old/checkpoints/*/manifest.json")),
    )
    search = settings | {"train.steps": 20, "search.trials": 3, "search.concurrency": 1}
    search |= {"search.early_stopping": False, "base": "sgdn"}
    killed(
        release,
        tmp_path,
        ["tune", "sgdn-losses", *typed(search)],
        lambda: any(home.glob("searches/sgdn-losses-*/trials/0001.json")),
    )
    [folder] = home.glob("searches/sgdn-losses-*")
    first = json.loads((folder / "trials/0000.json").read_text())
    assert not (folder / "tune").exists()

    trained = raydehaze.train("sgdn", run)
    assert 5 <= trained["resumed_from"] < trained["steps"] == 80
    history = open_client().get_metric_history(trained["run_id"], "loss/total")
    assert [point.step for point in history] == list(range(1, 81))
    tuned = raydehaze.tune("sgdn-losses", search | {"search.leaders": 1, "search.reruns": 2})
    assert (tuned["search"], tuned["base"]["run_id"]) == (folder.name, first["run_id"])
    assert [trial["status"] for trial in tuned["trials"]] == ["complete"] * 3


def test_a_bundle_and_a_registry_give_the_same_picture(release, settings, tmp_path):
    tiny = TINY_HARMO | {"data.uri": settings["data.uri"], "run.register": "old"}
    trained = json.loads(
        with_old(release, *COMMAND, "train", "harmo-small", *typed(tiny), "--json")
    )
    np.save(file := tmp_path / "image.npy", hazy := photo(0, 37, 53))
    script = DEHAZE.format("raydehaze.load(model)")
    with_old(release, sys.executable, "-c", script, str(file), trained["bundle"])
    for model in (trained["bundle"], trained["model"]):
        assert psnr(raydehaze.load(model)(hazy), np.load(file)) > 50
    assert raydehaze.promote(trained["model"])["model"] == "models:/old/1"
    script = DEHAZE.format("mlflow.pyfunc.load_model(model).predict")
    expected = np.load(file)
    np.save(file, hazy)
    with environment(MLFLOW_TRACKING_URI=tracking_uri()):
        subprocess.run([sys.executable, "-c", script, file, trained["model"]], check=True)
    assert psnr(np.load(file), expected) > 50
