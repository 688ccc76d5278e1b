"""The depth pipeline on real Ray and MLflow."""

import io
import json
import shutil
import subprocess
import sys

import mlflow
import numpy as np
import pytest
import torch
import transformers
from helpers import SIZES, TINY_HARMO, as_vector, photo, tiny_harmo, write_pairs
from PIL import Image

import raydehaze
from raydehaze.data.dataset import Dataset
from raydehaze.data.mixture import Mixture
from raydehaze.errors import UserError
from raydehaze.imaging.tensors import quantise, to_tensor
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.networks.depth.model import load_pretrained
from raydehaze.networks.harmo.stages import depth_stages
from raydehaze.runs.stages import StageRunner
from raydehaze.storage.location import Location
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import as_global_store, open_client
from raydehaze.training.job import Job
from raydehaze.workflows.train import train

pytestmark = pytest.mark.usefixtures("cluster")


def save_tiny_depth_anything(folder):
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        image_size=56,
        patch_size=14,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8, 8, 8, 8],
        fusion_hidden_size=8,
        head_hidden_size=8,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    model = transformers.DepthAnythingForDepthEstimation(config)
    model.head.conv3.weight.data.abs_()  # Keeps the last ReLU alive.
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for step in range(80):  # It learns that bright is near, which haze then misleads.
        clear = to_tensor(np.stack([photo(1000 + 4 * step + n, 42, 56) for n in range(4)]))
        optimiser.zero_grad()
        error = model((clear - 0.5) / 0.25).predicted_depth - clear.mean(1) - 1
        error.square().mean().backward()
        optimiser.step()
    model.save_pretrained(folder)
    preprocessing = {"image_mean": [0.5, 0.5, 0.5], "image_std": [0.25, 0.25, 0.25]}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))


@pytest.mark.slow
def test_a_transformers_teacher_end_to_end_on_two_workers(pairs, tmp_path):
    save_tiny_depth_anything(teacher := tmp_path / "teacher")
    settings = TINY_HARMO | {
        "data.uri": pairs.uri,
        "depth.teacher": "transformers",
        "depth.model": str(teacher),
        "depth.teacher_size": 42,
        "depth.size": 42,
        "depth.lr": 3e-4,
        "train.steps": 30,
        "cluster.workers": 2,
        "run.register": "harmo",
    }
    result = train("harmo-small", settings)
    client = open_client()
    metrics = client.get_run(result["run_id"]).data.metrics
    assert metrics["depth/result/error"] < metrics["depth/result/error_before"]
    assert client.list_artifacts(result["run_id"], "depth/result/pictures")

    pretrained = as_vector(load_pretrained(str(teacher), 42, None).state_dict())
    shutil.rmtree(teacher)  # The bundle must hold all that it needs.
    dehaze, hazy = raydehaze.load(result["model"]), photo(0, 37, 53)
    moved = as_vector(dehaze.model.estimator.state_dict()) - pretrained
    assert 0 < moved.abs().max() < 30 * 3e-4
    assert dehaze.model.estimator.architecture.std == (0.25, 0.25, 0.25)
    with as_global_store():
        requirements = mlflow.pyfunc.get_model_dependencies(result["model"])
        copy = mlflow.artifacts.download_artifacts(result["model"], dst_path=str(tmp_path))
    assert b"transformers" in Location.of(requirements).read()
    np.save(tmp_path / "hazy.npy", hazy)
    script = f"""
import mlflow, numpy
model = mlflow.pyfunc.load_model({copy!r})
numpy.save("clear.npy", model.predict(numpy.load("hazy.npy"), params=dict(steps=3, seed=7)))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "clear.npy"), dehaze(hazy, steps=3, seed=7))


def test_a_model_that_cannot_be_had_is_named_with_the_way_round(pairs):
    with pytest.raises(UserError, match=r"Depth-Anything-V9(.|\n)*depth.teacher=pair"):
        train("harmo", {"data.uri": pairs.uri, "depth.model": "depth-anything/Depth-Anything-V9"})


def write_ramps(root, direction):
    for scene in range(6):
        height, width = SIZES[scene % len(SIZES)]
        ramp = np.tile(np.linspace(1000, 1200, width)[::direction], (height, 1))
        Image.fromarray(ramp.astype(np.uint16)).save(file := io.BytesIO(), "PNG")
        (root / f"depth/{scene}.png").write(file.getvalue())


@pytest.fixture
def stages(tmp_path):
    storage = Location.of(tmp_path / "storage")

    def make(dataset, name, overrides):
        config = tiny_harmo(overrides)
        job = Job(config, Mixture((dataset,)), storage / name)
        return depth_stages(config, storage, job.folder), job

    return make


def test_given_maps_keep_their_precision_and_are_never_stale(tmp_path, prepare_here, stages):
    root = write_pairs(Location.of(tmp_path / "pairs"), scenes=6, variants=2)
    pipeline, job = stages(
        prepare_here(root), "maps", {"depth.teacher": "maps", "data.uri": root.uri}
    )
    with pytest.raises(UserError, match=r"no depth map .* hazy/0_0.png"):
        pipeline._teach(StageRunner(job.config, None), job.data.pairs[0])
    for direction in (1, -1):
        write_ramps(root, direction)
        labelled = Dataset(pipeline._teach(StageRunner(job.config, None), prepare_here(root)))
        row = labelled.read(labelled.pairs[0], ["depth"])["depth"][5, ::direction, 0]
        np.testing.assert_allclose(row, np.linspace(0, 255, 64), atol=2)


@pytest.mark.slow
def test_finished_stages_are_reused_and_the_denoiser_sees_the_estimators_depth(dataset, stages):
    def add_depth(name):
        pipeline, job = stages(dataset, name, {"train.steps": 60})
        with TrackedRun.open(open_client(), None, name, {"run": {"experiment": "e"}}, {}) as run:
            job = pipeline.add_to(job, StageRunner(job.config, run))
        return job, pipeline.shared.stamp(), run.client.get_run(run.id).data.metrics

    first, stamp, metrics = add_depth("first")
    second, stamp_after, metrics_after = add_depth("second")
    assert (second.data, stamp_after) == (first.data, stamp)
    assert metrics["depth/result/error"] < metrics["depth/result/error_before"]
    assert metrics_after == {key: value for key, value in metrics.items() if "result" in key}

    labelled, bundle = Dataset(first.data.pairs[0]), Bundle.load(first.inputs["estimator"])
    estimator = Dehazer(bundle.model, None, Compute.choose())
    small = next(pair for pair in labelled.pairs if labelled.size(pair) == (24, 40))
    images = labelled.read(small, ["hazy", "depth"])
    expected = quantise(estimator.run(estimator.shrink(images["hazy"])))
    np.testing.assert_allclose(images["depth"].astype(int), expected, atol=2)
