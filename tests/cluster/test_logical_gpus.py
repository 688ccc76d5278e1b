"""Where work lands on two nodes of two GPUs each. Ray is real, and the CPU plays the GPUs."""

import contextlib
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from gpu_stand_in import BROKEN, NODE, RECORD
from harness import PAIRS, STORAGE
from helpers import PAIRS_ONLY, TINY_HARMO, TINY_RUN, TINY_SGDN, write_pairs

from raydehaze.storage.location import Location

HERE = Path(__file__).parent
GPUS = [f"node-{node}/{number}" for node in "01" for number in "01"]
IN_S3 = {"data.uri": PAIRS, "run.storage": STORAGE.uri}
DRIVER = """
import json, sys, ray, raydehaze
address, verb, arguments, options = json.loads(sys.argv[1])
own = {"num_gpus": 2, "resources": {"raydehaze_embedded": 1}} if address == "local" else {}
ray.init(address, runtime_env={"worker_process_setup_hook": "gpu_stand_in.install"}, **own)
print(json.dumps(getattr(raydehaze, verb)(*arguments, **options)), file=sys.__stdout__)
"""


def variables_of(sandbox):
    path = os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")])
    return {"PYTHONPATH": path, RECORD: str(sandbox.folder / "record")}


@pytest.fixture(scope="module")
def call(services):
    """Runs a verb, and gives its result, or its error, with what the workers noted."""
    services.start_head(variables := variables_of(services))
    for name in ("node-0", "node-1"):
        services.start_node(name, cpus=4, gpus=2, variables=variables | {NODE: name})

    def call(verb, *arguments, address=f"127.0.0.1:{services.ports['gcs']}", **options):
        (record := Path(variables[RECORD])).write_text("")
        command = [sys.executable, "-c", DRIVER, json.dumps([address, verb, arguments, options])]
        quiet = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "HOME": str(services.folder)}
        done = subprocess.run(command, env=os.environ | variables | quiet, capture_output=True)
        notes = [json.loads(line) for line in record.read_text().splitlines()]
        result = done.stderr.decode()
        with contextlib.suppress(StopIteration):
            result = json.loads(next(x for x in done.stdout.splitlines() if x.startswith(b'{"')))
        return result, lambda event: [note for note in notes if note["event"] == event]

    yield call
    for name in services.processes.keys() - {"s3", "mlflow"}:
        services.kill(name)


def test_by_default_each_gpu_gets_one_worker(call):
    result, noted = call("train", "sgdn-small", TINY_SGDN | IN_S3)
    assert result["steps"] == 4
    assert sorted(note["gpu"] for note in noted("training")) == GPUS
    assert sorted(note["rank"] for note in noted("training")) == [0, 1, 2, 3]
    groups = {(note["backend"], note["interface"]) for note in noted("group")}
    assert groups == {("cpu:gloo,cuda:nccl", "=lo")}
    bound, used = ({n["process"]: n["gpu"] for n in noted(each)} for each in ("group", "training"))
    assert bound == used


def test_trials_share_gpus_two_by_two(call):
    sharing = {
        "search.trials": 6,
        "search.concurrency": 6,
        "search.trials_per_gpu": 2,
        "search.reruns": 0,
    }
    result, noted = call("tune", "sgdn-losses", TINY_SGDN | IN_S3 | sharing)
    assert [trial["error"] for trial in result["trials"]] == [None] * 6
    processes = Counter({note["process"]: note["gpu"] for note in noted("training")}.values())
    assert (set(processes) <= set(GPUS), max(processes.values())) == (True, 2)


def test_a_trial_that_breaks_its_gpu_spoils_no_other(call, tmp_path):
    (space := tmp_path / "widths.yaml").write_text(
        json.dumps({"base": "custom", "space": {"model.args.width": [1, 2, 3, 4]}})
    )
    own = {"model.target": f"{HERE}/poisonous.py:Net", "model.args.width": 2}
    search = {"search.trials": 3, "search.concurrency": 1, "cluster.max_failures": 0}
    result, _ = call("tune", str(space), TINY_RUN | PAIRS_ONLY | IN_S3 | own | search)
    first, *others = result["trials"]
    assert "illegal memory access" in first["error"]
    assert [trial["error"] for trial in others] == [None, None]


@pytest.mark.parametrize(("device", "tasks"), [("cuda", 7), ("cpu", 2)])
def test_each_labelling_process_loads_its_model_once(call, tmp_path, device, tasks):
    pairs = write_pairs(Location.of(tmp_path), scenes=2 * tasks, variants=16)
    settings = {"data.uri": pairs.uri, "cluster.workers": 1, "cluster.device": device}
    result, noted = call("train", "harmo-small", TINY_HARMO | PAIRS_ONLY | IN_S3 | settings)
    assert result["steps"] == 4
    loads = [note["gpu"] for note in noted("model")]
    assert len(loads) == len({note["process"] for note in noted("model")}) > 0
    if device == "cpu":
        assert set(loads) == {None}
    else:
        assert len(loads) == len(set(loads) & set(GPUS))


def test_a_chosen_gpu_is_the_one_that_actors_use(call, tmp_path):
    arguments = "dehaze", "dcp", f"{PAIRS}/hazy", str(tmp_path)
    assert "Use 'cuda' in place of 'cuda:1'" in call(*arguments, device="cuda:1", workers=2)[0]
    result, noted = call(*arguments, device="cuda:1", workers=2, address="local")
    assert (result["images"], {note["gpu"] for note in noted("model")}) == (24, {"here/1"})


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_a_node_whose_gpu_torch_cannot_use_is_named(call, services):
    services.start_node("old", 1, gpus=1, variables=variables_of(services) | {BROKEN: "1"})
    error, _ = call("train", "sgdn-small", TINY_SGDN | IN_S3)
    assert "UserError: The GPU of the node 127.0.0.1 cannot be used: " in error
