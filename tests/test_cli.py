"""The command as a user runs it, with nothing configured."""

import ipaddress
import json
import signal
import subprocess
import sys

import pytest
from commands import COMMAND, Watched, typed
from helpers import TINY_RUN, TINY_SGDN
from PIL import Image

from raydehaze.tracking.store import open_client


def test_the_demo_stays_on_loopback_prints_little_and_leaves_nothing(tmp_path):
    settings = TINY_RUN | {"run.register": "demo", "train.validation_images": 2}
    demo = Watched(["run", "demo", *typed(settings), "--json"], tmp_path)
    demo.until()
    assert demo.process.returncode == 0, demo.err.read_text()
    results = {s["name"]: s["result"] for s in json.loads(demo.out.read_text())["stages"]}
    assert [row["model"] for row in results["scores"]["results"]] == [
        "hazy",
        "starter",
        "models:/demo/1",
    ]
    assert Image.open(results["picture"]["out"]).size == (1200, 400)
    assert len(demo.err.read_text().splitlines()) <= 10
    addresses = {ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in demo.addresses}
    assert {address.is_loopback for address in addresses} == {True}
    assert len(demo.children) > 3
    assert demo.survivors() == []
    assert not (demo.user_home / ".ray").exists()


@pytest.mark.slow
def test_an_interrupted_run_resumes_by_name_in_one_mlflow_run(tmp_path, dataset, home):
    settings = TINY_SGDN | {"data.uri": dataset.folder.uri, "run.name": "interrupted"}
    settings |= {"train.steps": 150, "train.checkpoint_every": 10, "train.log_every": 1}
    arguments, folder = (
        ["train", "sgdn-small", *typed(settings), "--json"],
        home / "runs/interrupted",
    )
    first = Watched(arguments, tmp_path)
    first.until(lambda: any(folder.glob("checkpoints/*/manifest.json")))
    first.process.send_signal(signal.SIGINT)
    first.until()
    assert first.process.returncode == 130, first.err.read_text()
    assert first.survivors() == []
    client, run_id = open_client(), json.loads((folder / "run.json").read_text())["run_id"]
    assert client.get_run(run_id).info.status == "KILLED"

    hint = first.err.read_text().partition("If it stops: raydehaze ")[2].splitlines()[0]
    result = json.loads(subprocess.check_output([*COMMAND, *hint.split(), "--json"]))
    assert 10 <= result["resumed_from"] < result["steps"]
    assert (result["run_id"], client.get_run(run_id).info.status) == (run_id, "FINISHED")
    steps = [point.step for point in client.get_metric_history(run_id, "loss/total")]
    assert steps == list(range(1, result["steps"] + 1))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "sgdn", "train.step=5"], "Did you mean 'train.steps'"),
        (["prepare", "a", "--out", "b", "--out=c"], "takes --out once"),
        (["train", "sgdn", "data.uri=a", "data.uri=b"], "data.uri is given twice"),
        (["prepare", "s3://absent/pairs", "--out", "shards"], "bucket does not exist"),
        (["train", "sgdn", "data.uri={pairs}/hazy"], "has no clear images"),
    ],
)
def test_a_mistake_exits_2_with_one_message(arguments, cause, pairs, tmp_path):
    command = COMMAND + [argument.format(pairs=pairs) for argument in arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "status", "needed"),
    [
        (["--help"], 0, {"typer"}),
        (["submit", "--show=a", "--address=127.0.0.1:1"], 2, {"typer", "ray"}),
    ],
)
def test_a_light_command_imports_nothing_heavy(arguments, status, needed):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"typer", "torch", "ray", "mlflow", "optuna", "fvcore"} == needed
