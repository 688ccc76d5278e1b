"""Submitted jobs: what they deliver, what is refused, and what they give away."""

import ipaddress
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
from commands import typed
from harness import (
    ON_TWO_NODES,
    PAIRS,
    STORAGE,
    Run,
    ask_dashboard,
    command,
    printed,
    process_named,
    succeeded,
    until,
)
from helpers import TINY_HARMO, TINY_SGDN, own_settings, photo, write_image
from PIL import Image

import raydehaze
from raydehaze.cluster.submit import Jobs
from raydehaze.errors import UserError
from raydehaze.storage.location import Location
from raydehaze.tracking.store import open_client

LOADER = """
import sys, numpy, raydehaze
print(raydehaze.load(sys.argv[1])(numpy.full((37, 53, 3), 170, numpy.uint8)).shape)
"""
PLAIN_MLFLOW = """
import sys, pathlib
sys.modules.update(dict.fromkeys(["raydehaze", "ray"]))
import mlflow
clear = mlflow.pyfunc.load_model(sys.argv[1]).predict(pathlib.Path("hazy.png").read_bytes())
pathlib.Path("served.png").write_bytes(clear)
"""


def listening(sandbox):
    pids = {p.pid for top in sandbox.processes.values() for p in (top, *top.children(True))}
    sockets = [c for c in psutil.net_connections() if c.pid in pids and c.status == "LISTEN"]
    return {ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:")) for each in sockets}


@pytest.mark.parametrize(("network", "tiny"), [("sgdn", TINY_SGDN), ("harmo", TINY_HARMO)])
def test_a_job_trains_on_two_nodes_from_local_yaml_and_registers(sandbox, tmp_path, network, tiny):
    (tmp_path / "configs").mkdir()
    (tmp_path / "tiny.yaml").write_text(json.dumps({"base": f"{network}-small"} | tiny))
    (tmp_path / "configs/tiny.yaml").write_text("base: ../tiny.yaml\ntrain: {steps: 60, lr: 3e-4}")
    arguments = ["train", "configs/tiny.yaml", *typed(ON_TWO_NODES), f"run.register={network}"]
    job = succeeded(command("submit", "--detach", "--json", "--", *arguments, cwd=tmp_path))["job"]
    until(lambda: all(process_named(sandbox, f"node-{n}", "RayTrainWorker.") for n in "01"))
    assert {address.is_loopback for address in listening(sandbox)} == {True}
    result = succeeded(command("submit", "--follow", job, "--json"))
    assert (result["model"], result["steps"]) == (f"models:/{network}/1", 60)
    assert succeeded(command("submit", "--show", job, "--json")) == result
    line = r"(?m)^[\d-]+ [\d:]+ Training 100%.* samples/s, checkpoint$"
    assert re.search(line, Jobs(None).log(job))
    assert {"job": job, "state": "succeeded"}.items() <= raydehaze.list("jobs")["jobs"][-1].items()
    runs = ask_dashboard("train/v2/runs/v1")["train_runs"]
    [shown] = [run for run in runs if run["name"].startswith(result["run"])]
    assert (shown["status"], len(shown["attempts"][-1]["workers"])) == ("FINISHED", 2)
    shape = subprocess.check_output([sys.executable, "-c", LOADER, result["model"]], text=True)
    assert shape.strip() == "(37, 53, 3)"


def test_a_searchs_best_config_outlasts_its_job(sandbox):
    settings = TINY_SGDN | {"data.uri": PAIRS, "run.storage": STORAGE.uri, "search.trials": 2}
    settings["search.reruns"] = 2
    result = succeeded(command("submit", "--", "tune", "sgdn-losses", *typed(settings), "--json"))
    config = succeeded(command("inspect", result["config"], "--json"))["config"]
    assert config["loss"]["ssim"] == result["best"]["params"]["loss.ssim"]


def test_a_users_own_file_is_searched_and_trained_and_outlived(sandbox, tmp_path):
    settings = own_settings(tmp_path) | ON_TWO_NODES | {"train.steps": 8}
    space = {"model.args.width": [8, 16], "loss.extra.smooth.weight": {"low": 0, "high": 1}}
    (tmp_path / "own.yaml").write_text(json.dumps({"base": "custom", "space": space}))
    search = ["tune", "own.yaml", *typed(settings | {"cluster.workers": 1}), "search.trials=2"]
    search.append("search.reruns=0")
    tuned = succeeded(command("submit", "--json", "--", *search, cwd=tmp_path))
    assert tuned["trials"][1]["params"].keys() == space.keys()
    assert [trial["error"] for trial in tuned["trials"]] == [None, None]
    assert succeeded(command("inspect", tuned["config"], "--json"))["parameters"]
    training = ["train", "custom", *typed(settings | {"run.register": "own"})]
    model = succeeded(command("submit", "--json", "--", *training))["model"]
    (tmp_path / "mine.py").unlink()

    write_image(hazy := Location.of(tmp_path / "hazy.png"), photo(0, 37, 53))
    dehaze = ["dehaze", model, hazy.uri, "--out", str(tmp_path / "clear.png"), "--json"]
    refused = command(*dehaze)
    assert (refused.returncode, "--trust-code" in refused.stderr) == (2, True)
    succeeded(command(*dehaze, "--trust-code"))
    expected = np.asarray(Image.open(tmp_path / "clear.png"))
    np.testing.assert_array_equal(raydehaze.load(model, trust_code=True)(hazy.uri), expected)
    subprocess.run([sys.executable, "-c", PLAIN_MLFLOW, model], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(Image.open(tmp_path / "served.png"), expected)


def test_dehazing_and_scoring_are_spread_over_the_nodes(sandbox):
    out = "s3://raydehaze/dehazed"
    done = succeeded(
        command("submit", "--json", "--", "dehaze", "starter", f"{PAIRS}/hazy", "--out", out)
    )
    assert (done["images"], done["skipped"]) == (24, 0)
    scores = succeeded(
        command("submit", "--json", "--", "evaluate", "starter", out, "--data", PAIRS)
    )
    assert {gap["difference"] for gap in scores["comparisons"]} == {0}
    assert not re.search(r"ERROR|\bE \d+", log := Jobs(None).log(done["job"])), log


def test_a_server_keeps_a_registered_model_and_names_its_lost_files(sandbox):
    model = raydehaze.register("starter", "kept")["model"]
    assert (raydehaze.load(model)(photo(0)) == raydehaze.load()(photo(0))).all()
    source = open_client().get_model_version("kept", "1").source
    (Location.of("s3://raydehaze/mlflow") / source.partition(":/")[2]).delete()
    with pytest.raises(UserError, match="is empty"):
        raydehaze.load(model)


def refusal(changes):
    run = Run("refused", changes)
    done = command("submit", "--", *run.arguments(), timeout=120)
    assert (done.returncode, run.folder.files()) == (2, []), done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"run.storage": None}, "is deleted when this Ray job ends"),
        ({"cluster.workers": 3}, "cannot supply 3 worker(s)"),
        ({"cluster.device": "cuda"}, "needs 2 GPU(s)"),
    ],
)
def test_a_job_that_cannot_deliver_is_refused(sandbox, changes, cause):
    assert cause in refusal(changes)
    assert cause in command("submit", "--show", raydehaze.list("jobs")["jobs"][-1]["job"]).stdout


def test_the_cluster_is_asked_whether_it_has_a_path(sandbox, tmp_path):
    jobs = Jobs(None)
    before = jobs.all()
    assert (jobs.sees(f"{tmp_path}/it's absent"), jobs.sees(str(tmp_path))) == (False, True)
    assert jobs.all() == before


def test_every_node_must_reach_the_storage(sandbox, tmp_path):
    own_disk = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs none {tmp_path} && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*own_disk, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    sandbox.start_node("odd", 1, variables={"AWS_SECRET_ACCESS_KEY": "wrong"}, launcher=own_disk)
    try:
        assert "credentials were refused" in refusal({})
        assert "not the same place" in refusal({"run.storage": str(tmp_path)})
    finally:
        sandbox.kill("odd")


def test_a_wrong_token_or_address_is_named(sandbox):
    wrong = command("submit", "--show", "any", env=os.environ | {"RAY_AUTH_TOKEN": "guess"})
    assert (wrong.returncode, "RAY_AUTH_TOKEN" in wrong.stderr) == (2, True)
    other = command("submit", "--show", "any", "--address", os.environ["MLFLOW_TRACKING_URI"])
    assert (other.returncode, "No Ray Jobs server" in other.stderr) == (2, True)


def test_no_planted_secret_is_written_anywhere(sandbox):
    names = ("AWS_SECRET_ACCESS_KEY", "RAY_AUTH_TOKEN", "MLFLOW_TRACKING_PASSWORD")
    secrets = [*(sandbox.environment[name] for name in names), "planted-in-a-url"]
    assert "holds a credential" in refusal({"run.experiment": secrets[0]})
    succeeded(Run("secretive", {"train.steps": 4, "run.register": "quiet"}).start().follow())

    records = json.dumps(ask_dashboard("jobs/"))
    assert "run.name=secretive" in records
    bucket = Location.of("s3://raydehaze")
    files = [*sandbox.folder.glob("*.*"), *sandbox.ray_folder.glob("session_2*/logs/**/*.*")]
    assert {"mlflow.db", "mlflow.log", "raylet.out"} <= {file.name for file in files}
    written = {"job records": records.encode(), "output": "".join(printed).encode()}
    written |= {file.name: (bucket / file.name).read() for file in bucket.files()}
    written |= {str(file): file.read_bytes() for file in files if file.is_file()}
    assert [name for name, data in written.items() for s in secrets if s.encode() in data] == []
