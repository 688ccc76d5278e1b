"""Submitted jobs in the sandbox, as a user and a failing cloud would treat them."""

import contextlib
import json
import os
import subprocess
import time

import numpy as np
import psutil
import pytest
import requests
from commands import COMMAND, typed
from helpers import TINY_SGDN, write_pairs

from raydehaze.cluster.submit import Jobs
from raydehaze.storage.location import Location
from raydehaze.tracking.store import open_client

PAIRS, STORAGE = "s3://raydehaze/pairs", Location.of("s3://raydehaze/store")
ON_TWO_NODES = {"data.uri": PAIRS, "run.storage": STORAGE.uri, "cluster.workers": 2}
STEPS = 200
LONG_RUN = TINY_SGDN | ON_TWO_NODES | {"train.steps": STEPS, "train.log_every": 1}
LONG_RUN |= {"train.checkpoint_every": 10, "cluster.cpus_per_worker": 1}
printed = []  # All that any command wrote.


@contextlib.contextmanager
def serve(box):
    """Its S3, with the pairs, and its MLflow, for this process and its commands."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in box.environment.items():
            patch.setenv(name, value)
        box.start_s3()
        box.start_mlflow()
        write_pairs(Location.of(PAIRS), scenes=12, variants=2)
        yield


def command(*arguments, **options):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **options)
    printed.append(done.stdout + done.stderr)
    return done


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail("Timed out")
        time.sleep(0.3)
    return value


def ask_dashboard(path):
    """Through the API that Ray's dashboard draws its pages from."""
    token = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
    return requests.get(f"{os.environ['RAY_ADDRESS']}/api/{path}", headers=token).json()


def process_named(sandbox, part, text):
    def matches(process):
        try:
            return text in " ".join(process.cmdline())
        except psutil.Error:
            return False

    return next(filter(matches, reversed(sandbox.processes[part].children(recursive=True))), None)


class Run:
    """A training that is submitted, perhaps several times, under one name."""

    def __init__(self, name, settings=None):
        self.folder = STORAGE / "runs" / name
        self.settings = LONG_RUN | {"run.name": name} | (settings or {})

    def arguments(self, changes=None):
        return ["train", "sgdn-small", *typed(self.settings | (changes or {})), "--json"]

    def start(self, changes=None):
        self.job = succeeded(command("submit", "--detach", "--", *self.arguments(changes)))["job"]
        return self

    def follow(self):
        return command("submit", "--follow", self.job, "--json", timeout=600)

    def log(self):
        return Jobs(None).log(self.job)

    def begin(self):
        """Wait for the first logged step."""
        until(lambda: f"Training '{self.folder.name}'" in self.log() and self.logged_steps())

    def ask_to_stop(self):
        Jobs(None).stop(self.job)

    def checkpoints(self):
        names = [file.name for file in (self.folder / "checkpoints").files()]
        return [int(name[5:14]) for name in names if name.endswith("manifest.json")]

    def advance(self, steps=20):
        """Wait for checkpoints that many steps further on."""
        goal = max(self.checkpoints(), default=0) + steps
        assert goal < self.settings["train.steps"]
        until(lambda: max(self.checkpoints(), default=0) >= goal)

    def tracked(self):
        client = open_client()
        experiment = client.get_experiment_by_name("raydehaze").experiment_id
        [run] = client.search_runs([experiment], f"run_name = '{self.folder.name}'")
        return run

    def _loss_history(self):
        history = open_client().get_metric_history(self.tracked().info.run_id, "loss/total")
        return sorted(history, key=lambda point: point.step)

    def logged_steps(self):
        return [point.step for point in self._loss_history()]

    def losses(self):
        return np.array([point.value for point in self._loss_history()])
