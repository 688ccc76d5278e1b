"""Needs neither Ray nor MLflow: on a bare GPU host, run it with `pytest --noconftest`."""

from functools import partial

import pytest
import torch
from helpers import (
    AS_IN_THE_PAPER,
    photo,
    random_batch,
    seeded_recipe,
    tiny_affine,
    tiny_config,
    tiny_harmo,
)

import raydehaze
from raydehaze.evaluation.metrics import psnr
from raydehaze.inference.bundle import Bundle
from raydehaze.storage import Location
from raydehaze.training.learner import Learner
from raydehaze.training.runtime import Runtime

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    ("make_config", "settings"),
    [
        (tiny_config, AS_IN_THE_PAPER),
        (tiny_config, {}),
        (tiny_harmo, {}),
        (partial(tiny_affine, "timm/convnext_atto.d2_in1k"), {}),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_trained_on_a_gpu_it_gives_the_same_picture_on_a_cpu(
    make_config, settings, compiled, tmp_path
):
    config = make_config(settings | {"train.precision": "auto", "train.compile": compiled})
    recipe = seeded_recipe(config)
    learner = Learner(recipe, config.train, Runtime("cuda"))
    losses = [learner.step(random_batch(), step, 0.1)["loss/total"] for step in range(10)]
    assert losses[-1] < losses[0]
    Bundle(config.network, recipe.assemble(learner.average)).save(Location.of(tmp_path))
    on_gpu = raydehaze.load(tmp_path, device="cuda")(hazy := photo(9, 37, 53))
    assert psnr(on_gpu, raydehaze.load(tmp_path, device="cpu", precision="fp32")(hazy)) > 45
