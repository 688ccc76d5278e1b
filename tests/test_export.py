import onnxruntime
import pytest
import torch
from helpers import (
    AS_IN_THE_PAPER,
    hazed,
    photo,
    seeded_recipe,
    tiny_affine,
    tiny_config,
    tiny_harmo,
)

import raydehaze
from raydehaze.errors import RunError, UserError
from raydehaze.evaluation.metrics import psnr
from raydehaze.inference.bundle import Bundle
from raydehaze.networks.sgdn import fourier
from raydehaze.storage.location import Location
from raydehaze.workflows.export import export


def save(config, folder, working_size):
    recipe = seeded_recipe(config)
    model = recipe.assemble(recipe.network)
    for parameter in model.parameters():  # Some start at zero, which would hide their branch.
        parameter.data += 0.03 * torch.randn_like(parameter)
    Bundle(config.network, model, working_size).save(Location.of(folder))
    return str(folder)


@pytest.mark.parametrize(
    ("config", "working_size"),
    [
        pytest.param(tiny_config(AS_IN_THE_PAPER), None, id="sgdn", marks=pytest.mark.slow),
        pytest.param(tiny_config(), None, id="sgdn-small"),
        pytest.param(tiny_affine("timm/convnext_atto.d2_in1k"), 48, id="affine"),
        pytest.param(
            tiny_harmo({"sampler.eta": 0.5, "model.multipliers": [1, 1, 2]}), 48, id="harmo"
        ),
    ],
)
def test_onnx_runtime_agrees_at_sizes_that_the_export_never_saw(tmp_path, config, working_size):
    model, out = save(config, tmp_path / "model", working_size), str(tmp_path / "model.onnx")
    export(model, out, seed=3, strength=0.8)
    session, dehaze = onnxruntime.InferenceSession(out), raydehaze.load(model, precision="fp32")
    for size in [(1, 1), (40, 88), (151, 67), (96, 120)]:
        hazy = hazed(photo(0, *size))
        assert psnr(session.run(None, {"hazy": hazy})[0], dehaze(hazy, seed=3, strength=0.8)) > 50


def test_a_graph_that_disagrees_is_not_kept(tmp_path, monkeypatch):
    waves = fourier._waves
    monkeypatch.setattr(fourier, "_waves", lambda *sizes: [3 * each for each in waves(*sizes)])
    with pytest.raises(RunError, match="does not agree"):
        export(save(tiny_config(), tmp_path / "model", None), str(tmp_path / "model.onnx"))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_many_sampling_steps_are_refused(tmp_path):
    with pytest.raises(UserError, match="few-step"):
        export(save(tiny_harmo(), tmp_path, None), str(tmp_path / "a.onnx"), steps=25)
