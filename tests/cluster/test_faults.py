"""Runs that lose workers, nodes, drivers and services."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from harness import STEPS, STORAGE, Run, ask_dashboard, command, process_named, succeeded, until
from helpers import as_vector, last_weights

from raydehaze.inference.bundle import Bundle, hash_weights
from raydehaze.networks.configs import load_config
from raydehaze.runs.training_data import TrainingData
from raydehaze.storage.location import Location
from raydehaze.training.job import Job
from raydehaze.training.loop import fit
from raydehaze.training.runtime import Runtime

EVERY_STEP = list(range(1, STEPS + 1))


@pytest.fixture(scope="module")
def unbroken(sandbox):
    succeeded((run := Run("unbroken").start()).follow())
    return run


def assert_same_as(unbroken, run):
    assert torch.equal(*(as_vector(last_weights(each.folder)) for each in (run, unbroken)))
    assert len({hash_weights(Bundle.load(r.folder / "model").model) for r in (run, unbroken)}) == 1
    assert (run.tracked().info.status, run.logged_steps()) == ("FINISHED", EVERY_STEP)


def test_a_killed_worker_node_and_driver_change_nothing(sandbox, unbroken):
    # One restart is allowed and two are needed, so each new checkpoint must renew it.
    run = Run("battered", {"cluster.max_failures": 1}).start()
    run.advance()
    process_named(sandbox, "node-0", "RayTrainWorker").kill()
    run.advance()
    sandbox.kill("node-1")
    until(lambda: "has room for 1 since it lost 127.0.0.1" in run.log())
    sandbox.start_node("node-1", cpus=1)
    run.advance()
    process_named(sandbox, "head", "raydehaze.cli.job").kill()
    killed = run.follow()
    assert (killed.returncode > 0, killed.stderr.count("Resuming from step")) == (True, 2)
    assert 60 <= succeeded(run.start().follow())["resumed_from"] < STEPS
    assert_same_as(unbroken, run)


def test_training_goes_through_outages_of_s3_and_mlflow(sandbox, unbroken):
    run = Run("outages", {"cluster.cache_gb": 0}).start()  # So that reading must wait too.
    for service in ("s3", "mlflow"):
        run.advance()
        sandbox.kill(service)
        time.sleep(30)
        getattr(sandbox, f"start_{service}")()
    done = run.follow()
    assert succeeded(done)["resumed_from"] is None
    assert "S3 does not answer" in done.stderr
    assert_same_as(unbroken, run)


def test_an_outage_does_not_use_up_the_minutes_and_is_announced(sandbox):
    budget = {"train.steps": None, "train.minutes": 0.7, "train.checkpoint_every": 10**6}
    run = Run("timed", budget | {"cluster.cache_gb": 0, "train.validate_every": 10**6}).start()
    run.begin()
    sandbox.kill("s3")
    time.sleep(60)
    stalled_at = run.logged_steps()[-1]
    sandbox.start_s3()
    done = run.follow()
    assert succeeded(done)["steps"] > stalled_at + 20
    assert "for data, outside any train.minutes" in done.stderr  # Only a worker says this.


def test_a_stopped_job_resumes_past_a_truncated_checkpoint_on_one_worker(sandbox, tmp_path):
    never = dict.fromkeys(["train.checkpoint_every", "train.validate_every"], 10**6)
    run = Run("stopped", never | {"train.checkpoint_minutes": 0.02}).start()
    until(run.checkpoints)
    assert run.checkpoints()[0] < 120  # So by time, well before the run's end.
    assert succeeded(command("submit", "--stop", run.job, "--json"))["status"] == "STOPPED"
    assert run.tracked().info.status == "KILLED"
    earlier, last = run.checkpoints()
    assert run.logged_steps() == EVERY_STEP[:last]

    state = run.folder / f"checkpoints/step-{last:09}/state.pt"
    state.write(state.read()[:5000])
    copy = Location.of(tmp_path)
    for file in run.folder.files():
        (copy / file.name).write((run.folder / file.name).read())
    done = run.start({"cluster.workers": 1}).follow()
    assert succeeded(done)["resumed_from"] == earlier
    assert f"{last:09} is damaged. Resuming from step {earlier} on 1 worker" in done.stderr
    assert run.logged_steps() == EVERY_STEP

    # One worker rounds unlike two, and that grows. So the oracle is one process from the same step.
    config = load_config("sgdn-small", run.settings)
    data = TrainingData.find(config.data).prepare(STORAGE)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        fit(Job(config, data, copy), Runtime(), lambda report: None)
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(as_vector(last_weights(run.folder)), as_vector(last_weights(copy)))


def test_a_second_driver_is_refused_and_ray_job_stop_leaves_the_run_resumable(sandbox):
    run, ray = Run("plain", {"train.steps": 100_000}), Path(sys.executable).with_name("ray")
    submit = [ray, "job", "submit", "--no-wait", "--submission-id", "plain", "--", "raydehaze"]
    subprocess.run([*submit, *run.arguments()], check=True, capture_output=True)
    run.advance()
    alive = ask_dashboard("v0/actors?filter_keys=state&filter_predicates=%3D&filter_values=ALIVE")
    actors = [each["class_name"] for each in alive["data"]["result"]["result"]]
    assert (actors.count("TrainController"), actors.count("RayTrainWorker")) == (1, 2)
    rival = command("submit", "--", *run.arguments({"cluster.workers": 1}))
    assert (rival.returncode, "is in use by process" in rival.stderr) == (2, True)
    assert run.tracked().info.status == "RUNNING"
    subprocess.run([ray, "job", "stop", "plain"], check=True, capture_output=True)
    assert run.tracked().info.status == "KILLED"
    assert as_vector(last_weights(run.folder)).isfinite().all()


def test_an_elastic_run_finishes_after_losing_a_node_for_good(sandbox, unbroken):
    run = Run("elastic", {"cluster.min_workers": 1}).start()
    run.advance()
    assert process_named(sandbox, "node-1", "RayTrainWorker")
    sandbox.kill("node-1")
    done = run.follow()
    assert succeeded(done)["steps"] == STEPS
    assert "on 1 worker(s)" in done.stderr
    assert run.logged_steps() == EVERY_STEP
    # Only the rounding changes. That grows, until late steps agree only on average.
    losses, expected = run.losses(), unbroken.losses()
    soon_after = (losses != expected).argmax() + 5
    assert losses[:soon_after] == pytest.approx(expected[:soon_after], rel=1e-3)
    assert losses[-100:].mean() == pytest.approx(expected[-100:].mean(), rel=0.03)
