"""Jobs on three hosts that share no folder, and whose names resolve to loopback."""

import json
import subprocess
import time

import pytest
import torch
import yaml
from commands import typed
from harness import ON_TWO_NODES, PAIRS, STORAGE, Run, command, process_named, succeeded, until
from helpers import TINY_HARMO, TINY_SGDN, as_vector, last_weights
from hosts import INFRA

ON_ALL = ON_TWO_NODES | {"cluster.workers": 3}


@pytest.fixture(scope="module", autouse=True)
def cluster(hosts):
    for name in hosts.names:
        hosts.start_ray(name)


def test_the_hosts_are_separate(hosts):
    def on(name, script):
        return subprocess.run([*hosts.on(name), "sh", "-c", script], capture_output=True, text=True)

    assert on("host-1", "getent ahostsv4 $(hostname)").stdout.startswith("127.0.1.1")
    assert on("host-1", "touch ~/mine /dev/shm/mine && test ! -w /tmp").returncode == 0
    assert on("host-2", "test -e ~/mine || test -e /dev/shm/mine").returncode == 1


def test_check_passes_as_a_job(hosts):
    keys = [f"run.storage={STORAGE}", f"data.uri={PAIRS}"]
    findings = succeeded(command("submit", "--json", "--", "check", *keys))["findings"]
    for name in hosts.names:
        passed = {f["check"] for f in findings if f["place"] == hosts.address(name) and f["passed"]}
        assert passed == {"versions", "storage", "device", "sgdn", "harmo", "affine"}
    assert findings[-1]["detail"].endswith("Gbit/s between 3 workers")


def test_check_names_the_nodes_that_lack_the_folder(hosts):
    done = command("submit", "--json", "--", "check", "run.storage=/var/tmp/runs")
    failed = [each for each in json.loads(done.stdout)["findings"] if not each["passed"]]
    assert (done.returncode, [each["place"] for each in failed]) == (1, ["10.0.0.11", "10.0.0.12"])
    assert all("Use an s3:// prefix" in each["detail"] for each in failed)


@pytest.mark.parametrize(
    ("preset", "tiny"), [("sgdn", TINY_SGDN), ("harmo", TINY_HARMO | {"depth.teacher": "pair"})]
)
def test_both_papers_networks_train_from_s3(preset, tiny):
    settings = tiny | ON_ALL | {"train.steps": 12, "run.register": preset}
    result = succeeded(command("submit", "--json", "--", "train", preset, *typed(settings)))
    assert (result["model"], result["steps"]) == (f"models:/{preset}/1", 12)


def test_a_search_runs():
    settings = TINY_SGDN | ON_ALL | {"cluster.workers": 1, "search.trials": 4, "search.reruns": 0}
    result = succeeded(command("submit", "--json", "--", "tune", "sgdn-losses", *typed(settings)))
    assert [trial["error"] for trial in result["trials"]] == [None] * 4


def test_a_link_that_is_cut_for_30_seconds_changes_nothing(hosts):
    settings = ON_ALL | {"train.steps": 80}
    succeeded((unbroken := Run("unbroken", settings).start()).follow())
    (run := Run("cut", settings).start()).advance()
    hosts.set_link("host-2", "down")
    time.sleep(30)
    hosts.set_link("host-2", "up")
    done = run.follow()
    assert succeeded(done)["steps"] == 80
    assert "Waiting for the node(s) 10.0.0.12, which cannot be reached" in done.stderr
    assert torch.equal(*(as_vector(last_weights(each.folder)) for each in (run, unbroken)))
    assert hosts.processes["host-2"].poll() is None


def test_an_elastic_run_shrinks_and_grows_again(hosts):
    settings = {"cluster.min_workers": 2, "train.steps": 100_000, "train.checkpoint_minutes": 0.05}
    (run := Run("elastic", ON_ALL | settings).start()).advance()
    hosts.kill("host-2")
    until(lambda: "on 2 worker(s)" in run.log())
    hosts.start_ray("host-2")
    until(lambda: "on 3 worker(s)" in run.log().partition("on 2 worker(s)")[2], 400)
    run.advance()
    assert process_named(hosts, "host-2", "RayTrainWorker")
    succeeded(command("submit", "--stop", run.job, "--json"))
    assert run.logged_steps() == list(range(1, max(run.checkpoints()) + 1))


def test_kuberays_hook_waits_for_the_last_checkpoint():
    manifest = yaml.safe_load((INFRA / "kuberay/train.yaml").read_text())
    [head] = manifest["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    rare = {"train.checkpoint_every": 10**6, "train.validate_every": 10**6, "train.steps": 10**6}
    (run := Run("deleted", rare).start()).begin()
    hook = subprocess.Popen(head["lifecycle"]["preStop"]["exec"]["command"], stdout=subprocess.PIPE)
    try:
        time.sleep(3)
        assert (hook.poll(), run.checkpoints()) == (None, [])
        run.ask_to_stop()
        hook.communicate(timeout=100)
    finally:
        hook.kill()
    assert len(run.checkpoints()) == 1
