"""Searches on real Ray and MLflow."""

import json
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import ray.tune
from commands import Watched, typed
from helpers import PAIRS_ONLY, TINY_SGDN, as_vector, seeded_recipe, tiny_harmo, write_pairs

import raydehaze
from raydehaze.config.fields import to_plain
from raydehaze.errors import UserError
from raydehaze.evaluation.harm import why_useless
from raydehaze.inference.bundle import Bundle
from raydehaze.networks.configs import load_config
from raydehaze.runs.training_data import TrainingData
from raydehaze.storage.location import Location
from raydehaze.tracking.store import open_client
from raydehaze.training.job import Job
from raydehaze.training.loop import fit
from raydehaze.training.runtime import Runtime
from raydehaze.workflows.evaluate import evaluate
from raydehaze.workflows.tune import tune

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture
def settings(dataset):
    return TINY_SGDN | {
        "data.uri": dataset.folder.uri,
        "train.steps": 12,
        "train.lr": 3e-3,
        "search.reruns": 0,
    }


def space_file(tmp_path, space):
    (path := tmp_path / "space.yaml").write_text(f"base: sgdn-small\nspace: {space}")
    return str(path)


def mlflow_statuses(result):
    """The parent's, then its children's in order."""
    client = open_client()
    parent = client.get_run(result["run_id"]).info
    query = f"tags.mlflow.parentRunId = '{parent.run_id}'"
    children = client.search_runs([parent.experiment_id], query, order_by=["start_time"])
    return [parent.status, *(child.info.status for child in children)]


def test_a_search_goes_on_past_a_failure_and_publishes_its_best(tmp_path, settings, dataset):
    space = space_file(tmp_path, "{train.lr: [3e-3, 1e-7, 1e30]}")
    settings |= {"search.concurrency": 1, "search.checks": 1, "run.register": "searched"}
    result = tune(space, settings)
    statuses = {trial["params"]["train.lr"]: trial["status"] for trial in result["trials"]}
    assert statuses == {3e-3: "complete", 1e-7: "complete", 1e30: "failed"}
    assert "diverged" in next(trial["error"] for trial in result["trials"] if trial["error"])
    assert sorted(mlflow_statuses(result)) == ["FAILED", "FINISHED", "FINISHED", "FINISHED"]
    assert result["best"] == result["base"]
    assert open_client().list_artifacts(result["run_id"], "plots")
    [records] = Path(result["config"]).parent.glob("tune/*")
    table = ray.tune.ExperimentAnalysis(records).dataframe().set_index("config/train.lr")
    assert set(table.index) == set(statuses)
    assert table["validation/score"][3e-3] == result["best"]["score"]

    scored = evaluate([result["model"]], dataset.folder.uri, split="validation", precision="fp32")
    assert result["model"] == "models:/searched/1"
    config, folder = load_config(result["config"]), Location.of(tmp_path / "again")
    again = Job(config, TrainingData.find(config.data).prepare(folder), folder)
    outcome = fit(again, Runtime(), lambda report: None)
    assert outcome.metrics["score"] == pytest.approx(result["best"]["score"], abs=0.01)
    assert outcome.metrics["psnr"] == pytest.approx(scored["results"][0]["psnr"], abs=0.01)


@pytest.mark.slow
def test_two_worker_trials_stop_early_and_release_their_workers(tmp_path, settings):
    space = space_file(tmp_path, "{train.lr: {low: 1e-8, high: 1e-7}}")
    settings["train.steps"] = 80  # So that the base beats the untouched input at the first check.
    result = tune(
        space, settings | {"cluster.workers": 2, "search.trials": 3, "search.concurrency": 1}
    )
    assert [trial["status"] for trial in result["trials"]] == ["complete", "stopped", "stopped"]
    assert [len(trial["curve"]) for trial in result["trials"]] == [4, 1, 1]
    assert mlflow_statuses(result) == ["FINISHED", "FINISHED", "KILLED", "KILLED"]
    groups = ray.util.placement_group_table().values()
    assert {group["state"] for group in groups} == {"REMOVED"}


@pytest.mark.slow
def test_a_killed_search_continues_and_extends(tmp_path, settings, home):
    space = space_file(tmp_path, "{loss.ssim: {low: 0, high: 2}}")
    settings |= {"train.steps": 24, "search.trials": 5, "search.concurrency": 1}
    settings |= {"search.early_stopping": False}

    def records():
        written = sorted(home.glob("searches/kill/trials/[0-9]*.json"))  # No partial file.
        return [json.loads(path.read_text()) for path in written]

    driver = Watched(["tune", space, *typed(settings), "run.name=kill"], tmp_path)
    driver.until(lambda: len(records()) >= 3)
    driver.process.kill()
    driver.until()
    driver.end_children()
    before = records()
    assert before[-1]["status"] == "running", driver.err.read_text()

    result = tune(space, settings | {"run.name": "kill", "search.trials": 6})
    assert records()[:2] == before[:2]
    assert [t["params"] for t in result["trials"][: len(before)]] == [t["params"] for t in before]
    assert [trial["status"] for trial in result["trials"]] == ["complete"] * 6
    assert mlflow_statuses(result) == ["FINISHED"] * 7


@pytest.mark.parametrize(("restarts", "status"), [(0, "FAILED"), (1, "FINISHED")])
@pytest.mark.slow
def test_a_search_goes_on_when_a_trials_process_dies(tmp_path, settings, home, restarts, status):
    def kill_the_first_trial():
        for _ in range(600):
            if any(home.glob(f"searches/{status}/weights/0000/checkpoints/*")):
                actors = ray._private.state.actors().values()
                alive = (actor for actor in actors if actor["State"] == "ALIVE")
                psutil.Process(max(alive, key=lambda actor: actor["StartTime"])["Pid"]).kill()
                return
            time.sleep(0.1)

    (killer := threading.Thread(target=kill_the_first_trial)).start()
    settings |= {"train.steps": 40, "search.trials": 2, "search.concurrency": 1}
    settings |= {
        "run.name": status,
        "cluster.max_failures": restarts,
        "search.early_stopping": False,
    }
    result = tune(space_file(tmp_path, "{loss.ssim: {low: 0, high: 2}}"), settings)
    killer.join()
    assert len(result["trials"]) == 2
    assert mlflow_statuses(result) == ["FINISHED", status, "FINISHED"]


def test_the_time_budget_stops_all_but_the_base_trial(tmp_path, settings):
    space = space_file(tmp_path, "{loss.ssim: {low: 0, high: 2}}")
    result = tune(space, settings | {"search.minutes": 1e-4, "search.trials": 50})
    statuses = [trial["status"] for trial in result["trials"]]
    assert statuses[0] == "complete"
    assert set(statuses[1:]) <= {"stopped"}
    assert len(statuses) < 50


def test_a_sampler_search_trains_nothing_and_gives_a_front(tmp_path, dataset):
    config = tiny_harmo({"data.uri": dataset.folder.uri})
    recipe, folder = seeded_recipe(config), Location.of(tmp_path / "model")
    Bundle("harmo", recipe.assemble(recipe.network), config=to_plain(config)).save(folder)
    result = tune(
        "harmo-sampler", {"search.model": folder.uri, "search.trials": 8, "search.reruns": 0}
    )
    assert result["base"]["params"]["sampler.steps"] == config.sampler.steps
    assert result["best"] in result["pareto"]
    assert min(trial["latency"] for trial in result["trials"]) == result["pareto"][0]["latency"]
    original, chosen = raydehaze.load(folder.uri).model, raydehaze.load(result["model"]).model
    assert chosen.architecture.sampler.eta == result["best"]["params"]["sampler.eta"]
    assert as_vector(chosen.state_dict()).equal(as_vector(original.state_dict()))
    scores = Bundle.load(Location.of(result["bundle"])).provenance["validation"]
    assert scores["psnr"] == pytest.approx(result["best"]["score"])
    assert result["worse_than_input"] == bool(why_useless(scores))


@pytest.mark.slow
def test_only_a_gain_that_fresh_seeds_repeat_displaces_the_base(tmp_path, settings):
    (tmp_path / "mine.py").write_text(
        "def error(output, clear): return (output - clear).abs().mean()"
    )
    space = space_file(tmp_path, "{train.lr: [1e-7, 1e-2]}\nsearch: {metric: mine.py:error}")
    settings |= PAIRS_ONLY | {"train.lr": 1e-7, "train.steps": 30, "search.checks": 1}
    settings |= {"search.reruns": 3, "run.name": "confirmed"}
    settings["data.uri"] = write_pairs(Location.of(tmp_path / "train"), 6).parent.uri
    write_pairs(Location.of(tmp_path / "val"), 8, first=30)

    result = tune(space, settings)

    [gain], best, base = result["gains"], result["best"], result["base"]
    assert 0 < gain["low"] < gain["difference"] < gain["high"]
    assert (best["number"], result["metric"]) == (1, "error")
    assert 0 < best["score"] < base["score"]
    assert len(mlflow_statuses(result)) == 1 + 2 + 2 * 3
    plots = open_client().list_artifacts(result["run_id"], "plots")
    assert [plot.path for plot in plots] == ["plots/progress.png"]
    with pytest.raises(UserError, match=r"search.metric was"):
        tune(space, settings | {"search.metric": "ssim"})
    (tmp_path / "mine.py").unlink()
    assert raydehaze.prune(yes=True)["bytes"]
    assert tune("", {"run.name": "confirmed"}) == result


@pytest.mark.slow
def test_seeds_train_side_by_side_and_end_in_a_mean_and_its_spread(tmp_path, settings, dataset):
    del settings["search.reruns"]
    pipeline = {
        "runs": {"verb": "train", "config": "sgdn-small", "seeds": 2},
        "table": {
            "verb": "evaluate",
            "models": ["hazy", "${runs.models}"],
            "names": ["In", "Ours"],
        },
    }
    pipeline["table"]["data"] = dataset.folder.uri
    (path := tmp_path / "seeds.yaml").write_text(json.dumps({"stages": pipeline}))

    trained, table = (stage["result"] for stage in raydehaze.run(str(path), settings)["stages"])

    config = load_config("sgdn-small", settings | {"train.seed": 1})
    folder = Location.of(tmp_path / "alone")
    alone = Job(config, TrainingData.find(config.data).prepare(folder), folder)
    expected = fit(alone, Runtime(), lambda report: None).metrics
    assert trained["seeds"][1]["metrics"] == pytest.approx(expected, abs=0.01)
    scores, ours = [row["psnr"] for row in table["results"][1:]], table["summary"][1]
    assert (ours["psnr"], ours["sd"]["psnr"]) == pytest.approx(
        (np.mean(scores), np.std(scores, ddof=1))
    )
    assert ours["sd"]["psnr"] > 0
    assert raydehaze.train("", {"run.name": trained["run"]})["models"] == trained["models"]
