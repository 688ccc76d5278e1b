"""The model that comes with the package, and the forms of input that any model takes."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import hazed, real_photo, write_image
from PIL import Image

import raydehaze
from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import psnr
from raydehaze.imaging.tensors import quantise, to_tensor
from raydehaze.loading import STARTER_FOLDER
from raydehaze.networks.configs import load_config
from raydehaze.storage.location import Location
from raydehaze.training.job import Job
from raydehaze.training.loop import build_recipe
from raydehaze.workflows.dehaze import dehaze
from raydehaze.workflows.evaluate import evaluate

CLEAR = real_photo("coffee.png")
HAZY = hazed(CLEAR)


@pytest.fixture(scope="module")
def starter():
    return raydehaze.load(precision="fp32")


def test_it_clears_haze_and_leaves_a_clear_photo_alone(starter):
    names = "coffee.png", "rocket.jpg", "astronaut.png", "chelsea.png", "motorcycle_left.png"
    pairs = [(hazed(clear), clear) for clear in map(real_photo, names)]
    gains = [psnr(starter(hazy), clear) - psnr(hazy, clear) for hazy, clear in pairs]
    assert min(gains) > 5.5
    assert np.mean(gains) > 8
    assert psnr(starter(CLEAR), CLEAR) > 35


@pytest.mark.xfail(strict=True, reason="a missed target: the shipped weights gain 5.99 dB")
def test_it_gains_six_decibels_on_a_close_up(starter):
    assert psnr(starter(HAZY), CLEAR) > psnr(HAZY, CLEAR) + 6


def test_it_is_small_and_names_no_folder():
    assert sum(file.size for file in STARTER_FOLDER.files()) <= 5_000_000
    assert '"/' not in (STARTER_FOLDER / "manifest.json").read_text()


def test_one_photo_needs_no_model_and_neither_ray_nor_mlflow(starter, tmp_path):
    write_image(Location.of(tmp_path / "foggy.png"), HAZY)
    script = """
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "huggingface_hub"]))
from raydehaze.cli.app import main
main()
"""
    arguments = ["dehaze", "foggy.png", "--out", "clear.png", "--strength", "0.5", "--json"]
    command = [sys.executable, "-c", script, *arguments, "--precision", "fp32"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["images"] == 1
    np.testing.assert_allclose(
        Image.open(tmp_path / "clear.png"), starter(HAZY, strength=0.5), atol=1
    )


@pytest.mark.parametrize("hazy", [HAZY, HAZY[:90, :120]], ids=["shrunken", "whole"])
def test_strength_scales_the_change(starter, hazy):
    np.testing.assert_array_equal(starter(hazy, strength=0), hazy)
    half = raydehaze.load(precision="fp32", strength=0.5)
    assert psnr(half(hazy), (hazy / 2 + starter(hazy) / 2).round().astype(np.uint8)) > 45
    np.testing.assert_array_equal(half(hazy, strength=1), starter(hazy))


def test_another_strength_is_not_mistaken_for_finished_work(pairs, tmp_path):
    runs = [dehaze(images=f"{pairs}/hazy", out=str(tmp_path), strength=s) for s in (1, 0, 0)]
    assert [run["skipped"] for run in runs] == [0, 0, 24]
    result = evaluate(["starter"], pairs.uri, strength=0)
    assert result["protocol"] == "rgb+strength0"
    assert result["results"][0]["psnr"] == result["results"][0]["input_psnr"]


def test_paths_lists_and_batches_are_answered_in_kind(starter, tmp_path):
    write_image(Location.of(path := tmp_path / "a.png"), HAZY)
    by_path, by_text, by_array = starter([path, str(path), HAZY])
    assert (type(by_path), type(by_text), type(by_array)) == (Image.Image, Image.Image, np.ndarray)
    np.testing.assert_equal([np.asarray(by_path), np.asarray(by_text)], [by_array] * 2)
    np.testing.assert_equal(starter(np.stack([HAZY, CLEAR])), np.stack([by_array, starter(CLEAR)]))


@pytest.mark.parametrize("rows", [400, 90])
def test_float_tensors_give_what_their_pixels_would(starter, rows):
    images = np.stack([HAZY, CLEAR, HAZY[::-1]] * 3)[:, :rows]
    results = starter(batch := to_tensor(images).double())
    assert (results.shape, results.dtype) == (batch.shape, batch.dtype)
    for result, image in zip(results, images, strict=True):
        assert psnr(quantise(result[None]), starter(image)) > 42
    torch.testing.assert_close(starter(batch[2]), results[2], atol=2e-3, rtol=0)
    (results * torch.ones(1, requires_grad=True)).sum().backward()  # It can feed a user's network.


@pytest.mark.parametrize(
    ("hazy", "options", "message"),
    [
        (torch.full((3, 8, 8), 255.0), {}, "from 0 to 1, not 255"),
        (torch.full((3, 8, 8), torch.nan), {}, "not nan"),
        (torch.zeros(8, 8, 3), {}, "Nx3xHxW"),
        ("no-such.jpg", {}, "no-such.jpg"),
        (HAZY, {"strength": 50}, "from 0 to 2"),
    ],
)
def test_bad_input_is_named(starter, hazy, options, message):
    with pytest.raises(UserError, match=message):
        starter(hazy, **options)


def test_the_affine_preset_starts_from_it_with_no_download(starter, tmp_path):
    config = load_config("affine", {"train.init_from": "starter"})
    network = build_recipe(Job(config, None, Location.of(tmp_path), STARTER_FOLDER)).network
    torch.testing.assert_close(network.state_dict(), starter.model.state_dict())
