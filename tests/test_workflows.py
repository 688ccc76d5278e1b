"""Real Ray, real MLflow and an S3 server."""

import getpass
import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import TINY_SGDN, as_vector, last_weights, photo, tiny_config, write_image, write_pairs
from PIL import Image

import raydehaze
from raydehaze.cluster import spread
from raydehaze.cluster.data import stream_batches
from raydehaze.cluster.reports import relay
from raydehaze.data.dataset import Dataset, DatasetRef
from raydehaze.data.feed import Feed
from raydehaze.data.shards import read_table
from raydehaze.errors import UserError
from raydehaze.runs.training_data import TrainingData
from raydehaze.storage.location import Location
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import open_client, tracking_uri
from raydehaze.training.job import Job, Report
from raydehaze.training.loop import build_recipe, fit
from raydehaze.training.runtime import Runtime
from raydehaze.workflows.dehaze import dehaze
from raydehaze.workflows.evaluate import evaluate
from raydehaze.workflows.inspect import inspect
from raydehaze.workflows.prepare import prepare
from raydehaze.workflows.train import train

pytestmark = pytest.mark.usefixtures("cluster")

UNEVEN = {"train.batch_size": 5, "train.micro_batch": 2, "train.log_every": 1}


@pytest.fixture(scope="module")
def settings(s3):
    write_pairs(s3 / "pairs/train", scenes=3)  # Fewer pairs than the batch.
    write_pairs(s3 / "pairs/val", scenes=7, first=20)
    for seed in range(5):
        write_image(s3 / f"photos/{seed}.jpg", photo(100 + seed))
    return (
        TINY_SGDN
        | UNEVEN
        | {
            "data.uri": "s3://haze/pairs",
            "data.photos": "s3://haze/photos",
            "run.storage": "s3://haze/store",
            "run.name": "two",
            "run.register": "tiny",
            "cluster.workers": 2,
        }
    )


@pytest.fixture(scope="module")
def trained(cluster, settings):
    return train("sgdn-small", settings)


@pytest.fixture(scope="module")
def shards(trained, settings, s3):
    return TrainingData.find(tiny_config(settings).data).prepare(s3 / "store")


def test_two_workers_reach_the_weights_of_one(trained, shards, s3, tmp_path):
    alone = Job(tiny_config({"train.batch_size": 5}), shards, Location.of(tmp_path))
    outcome = fit(alone, Runtime(), lambda report: None)
    start = as_vector(build_recipe(alone).network.state_dict())
    one, two = (as_vector(last_weights(run)) for run in (alone.folder, s3 / "store/runs/two"))
    assert (one - two).norm() < 0.01 * (one - start).norm()
    assert trained["metrics"] == pytest.approx(outcome.metrics, abs=0.01)


def test_seven_validation_pairs_on_two_workers_are_each_scored_once(trained, shards):
    scored = evaluate(
        [trained["model"]], shards.pairs[0].folder.uri, split="validation", precision="fp32"
    )
    row = scored["results"][0]
    assert row["images"] == 7
    for name in ("psnr", "ssim", "input_psnr", "darkening", "clipping"):
        assert trained["metrics"][name] == pytest.approx(row[name], abs=1e-3)


def test_mlflow_has_the_whole_run(trained, shards, home):
    client = open_client()
    run = client.get_run(trained["run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.params["train.batch_size"] == "5"
    assert run.data.tags["fingerprint"] == shards.fingerprint
    assert run.inputs.dataset_inputs[0].dataset.digest == shards.fingerprint
    assert run.info.user_id == getpass.getuser()
    assert trained["link"].endswith(f"/{run.info.experiment_id}/runs/{run.info.run_id}")
    assert run.data.tags["version"] == raydehaze.__version__
    assert set(run.data.metrics) >= {"validation/ssim", "samples_per_second", "data_wait_share"}
    history = client.get_metric_history(run.info.run_id, "loss/ssim")
    assert [point.step for point in history] == [1, 2, 3, 4]
    assert len(client.list_artifacts(run.info.run_id, "pictures")) == 3
    assert inspect(trained["model"])["provenance"]["fingerprint"] == shards.fingerprint
    secret = os.environ["AWS_SECRET_ACCESS_KEY"].encode()
    assert not any(secret in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_the_registered_model_runs_on_its_own_code(trained, tmp_path):
    open_client().set_registered_model_alias("tiny", "champion", "1")
    np.save(tmp_path / "hazy.npy", hazy := photo(0, 37, 53))
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["ray", "fvcore", "omegaconf", "typer"]))
import mlflow, numpy, raydehaze
raydehaze.load = None  # Another release, already imported.
mlflow.set_tracking_uri({tracking_uri()!r})
model = mlflow.pyfunc.load_model("models:/tiny@champion")
numpy.save("clear.npy", model.predict(numpy.load("hazy.npy")))
print(sys.modules[type(model.unwrap_python_model().dehaze).__module__].__file__)
"""
    code = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "/code/raydehaze_" in code
    expected = raydehaze.load("models:/tiny@champion")(hazy)
    np.testing.assert_array_equal(np.load(tmp_path / "clear.npy"), expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("models:/tinny/1", "Did you mean 'tiny'"),
        ("models:/tiny/9", "newest version is models:/tiny/1"),
        ("models:/tiny@best", "does not exist"),
        ("models:/tiny", "NAME/VERSION"),
    ],
)
def test_registry_mistakes_are_named(trained, model, message):
    with pytest.raises(UserError, match=message):
        raydehaze.load(model)


def test_rerunning_a_finished_run_changes_nothing(trained, settings):
    named = {key: settings[key] for key in ("run.name", "run.storage")}
    for config, given in [
        ("sgdn-small", settings | {"cluster.workers": 1}),
        ("sgdn-small", named),
        ("", named),
    ]:
        assert train(config, given) == trained | {"resumed_from": 4}
    with pytest.raises(UserError, match="Did you mean 'two'"):
        train("", named | {"run.name": "twoo"})


def test_a_name_resumes_only_the_same_run(trained, settings, pairs):
    with pytest.raises(UserError, match=r"train.lr was .* and is now 0.5"):
        train("sgdn-small", settings | {"train.lr": 0.5})
    with pytest.raises(UserError, match="fingerprint"):
        train("sgdn-small", settings | {"data.uri": pairs.uri})


def test_more_gpus_than_there_are_is_a_prompt_error(trained, settings):
    greedy = {"run.name": "gpus", "cluster.device": "cuda", "cluster.workers": 64}
    with pytest.raises(UserError, match="needs 64 GPU"):
        train("sgdn-small", settings | greedy | {"train.batch_size": 64})


def test_workers_stop_once_their_driver_has_left():
    with relay(lambda message: None) as sender:
        assert not sender.is_unwanted()
    assert sender.ask("Is anyone there?")
    assert sender.is_unwanted()


def test_a_driver_knows_of_reports_that_are_not_yet_delivered():
    delivered = []
    with relay(delivered.append, seconds=600) as sender:
        assert not sender.has_sent()
        sender.send_last("A step")
        assert (sender.has_sent(), delivered) == (True, [])
    assert delivered == ["A step"]


def test_steps_that_a_resumed_run_repeats_are_logged_once():
    client, run_id = open_client(), None
    for steps in ([1, 2, 3], [2, 3, 4]):
        with TrackedRun.open(client, run_id, "again", {"run": {"experiment": "e"}}, {}) as run:
            run_id = run.id
            for step in steps:
                run.log(Report(step, 0, {"loss": 1 / step}))
    assert [point.step for point in client.get_metric_history(run_id, "loss")] == [1, 2, 3, 4]


def test_ray_data_gives_the_plans_batches_in_order(shards):
    config = tiny_config({"train.batch_size": 9})
    feed = Feed(shards, ("hazy", "clear"), config, rank=1, world_size=2)
    streamed = list(itertools.islice(stream_batches(feed, 3, None), 130))
    np.testing.assert_equal(streamed, [feed.load([step]) for step in range(3, 133)])
    for stop in (5, 35, 40):  # Before, at and after the point where Ray Data takes over.
        np.testing.assert_equal(list(stream_batches(feed, 3, stop)), streamed[: stop - 3])


def test_prepare_follows_its_source_and_survives_a_bad_file(tmp_path):
    source, out = write_pairs(Location.of(tmp_path / "source"), 5), Location.of(tmp_path / "out")
    first = prepare(source.uri, out.uri)
    stamp = out.stamp()
    assert (prepare(source.uri, out.uri), out.stamp()) == (first, stamp)

    (source / "hazy/3_0.png").write((source / "hazy/3_0.png").read()[:200])
    with pytest.raises(UserError, match=r"hazy/3_0.png(.|\n)*--skip-bad"):
        prepare(source.uri, out.uri)
    old = Dataset(DatasetRef.at(out))
    assert len([old.read(pair) for pair in old.pairs]) == 5

    assert prepare(source.uri, out.uri, skip_bad=True)["pairs"] == 4
    prepared = Dataset(DatasetRef.at(out))
    assert all(prepared.read(pair)["hazy"].any() for pair in prepared.pairs)
    used = set(read_table(out / "images.parquet")["shard"].to_pylist())
    assert {f"shards/{file.name}" for file in (out / "shards").files()} == used


def test_prepare_never_writes_among_a_users_files(pairs, tmp_path):
    write_image(Location.of(tmp_path / "holiday.png"), photo(0))
    with pytest.raises(UserError, match=r"other files \(holiday.png"):
        prepare(pairs.uri, str(tmp_path))


@pytest.mark.slow
def test_scores_and_pictures_do_not_depend_on_workers_or_batches(
    trained, pairs, tmp_path, monkeypatch
):
    def outputs(name, **options):
        models = [trained["bundle"], "dcp"]
        result = evaluate(models, pairs.uri, out=str(tmp_path / name), **options)
        return Location.of(result["table"]).read(), result["comparisons"]

    on_ray = outputs("ray", workers=2, batch_size=5)
    dehaze(trained["model"], f"{pairs}/hazy", str(tmp_path / "batch"), workers=2)
    monkeypatch.setattr(spread, "_on_cluster", lambda: False)
    assert outputs("threads", batch_size=1) == on_ray
    hazy, clear = (Image.open(f"{each}/1_0.png") for each in (pairs / "hazy", tmp_path / "batch"))
    np.testing.assert_array_equal(clear, raydehaze.load(trained["model"])(hazy))
