from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import photo, random_batch, seeded_recipe, tiny_harmo
from torch.nn import functional

import raydehaze
from raydehaze.errors import UserError
from raydehaze.imaging.depth import depth_error, depth_from_pair, stretch
from raydehaze.imaging.tensors import to_tensor
from raydehaze.inference.bundle import Bundle
from raydehaze.networks.configs import load_config
from raydehaze.networks.harmo.modules import SpatialFusion
from raydehaze.storage.location import Location
from raydehaze.training.learner import Learner
from raydehaze.training.runtime import Runtime
from raydehaze.workflows.inspect import inspect

PAPER = {
    "diffusion.prediction_type": "epsilon",
    "diffusion.zero_terminal_snr": False,
    "diffusion.residual": False,
    "sampler.start": "noise",
}
VARIANTS = [
    {},
    {"model.depth": False},
    {"model.multi_scale": False},
    {"model.spatial_fusion": False},
    PAPER | {"loss.min_snr_gamma": 5, "loss.fourier": 0.1},
    {"diffusion.prediction_type": "v_prediction", "diffusion.schedule": "cosine"},
]


def test_the_paper_preset_is_the_papers_recipe_and_the_fast_one_has_its_network():
    paper, fast = load_config("harmo"), load_config("harmo-fast")
    process = paper.diffusion
    assert (process.timesteps, process.beta_start, process.beta_end) == (1000, 1e-4, 0.02)
    assert (process.schedule, process.prediction_type, process.residual) == (
        "linear",
        "epsilon",
        False,
    )
    assert (paper.sampler.steps, paper.train.lr, paper.train.ema_decay) == (25, 3e-5, 0.9999)
    assert not paper.loss.is_on
    assert (replace(fast.model, affine_stride=None), fast.depth) == (paper.model, paper.depth)
    assert max(fast.sampler.steps, load_config("harmo-small").sampler.steps) <= 4


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_every_variant_trains_and_every_parameter_gets_a_gradient(variant):
    config = tiny_harmo(variant)
    learner = Learner(seeded_recipe(config), config.train, Runtime())
    losses = [learner.step(random_batch(), step, 0.1).read()["loss/total"] for step in range(5)]
    assert losses[-1] < losses[0]
    parameters = learner.network.named_parameters()
    assert [name for name, p in parameters if p.grad is None or not p.grad.any()] == []


def test_a_samples_noise_does_not_depend_on_how_the_batch_is_split():
    def loss(micro_batch):
        config = tiny_harmo({"train.micro_batch": micro_batch})
        return (
            Learner(seeded_recipe(config), config.train, Runtime())
            .step(random_batch(), 0, 0)
            .read()
        )

    assert loss(1) == pytest.approx(loss(4), rel=1e-4)


@pytest.mark.parametrize("variant", [{}, PAPER], ids=["residual", "paper"])
@pytest.mark.parametrize("stride", [None, 4])
def test_a_network_that_learns_the_training_target_samples_the_clear_image(variant, stride):
    """Training and sampling must agree on the space, the step's encoding and the prediction."""
    settings = {"model.depth": False, "model.affine_stride": stride, "loss.rms": 0, "loss.l1": 1}
    recipe = seeded_recipe(tiny_harmo(settings | variant))
    hazy, clear = (to_tensor(photo(seed, 32, 32)) for seed in (0, 1))
    clean = 2 * (clear - (0.5 if variant else hazy))

    class Oracle(torch.nn.Module):
        def forward(self, noisy, condition, times):
            if stride:
                return clear
            level = torch.tensor(recipe.alpha_bars)[(times * 1000).round().long()]
            return (noisy - level.sqrt() * clean) / (1 - level).sqrt() if variant else clean

    batch = {"hazy": hazy, "clear": clear, "seed": np.array([400 << 32])}
    assert sum(recipe.losses(Oracle(), recipe.prepare(batch)).values()) < 1e-4
    torch.testing.assert_close(recipe.assemble(Oracle()).predict(hazy), clear, atol=1e-4, rtol=0)


def test_fusion_is_equations_4_to_7():
    fusion, (low, high) = SpatialFusion(8), torch.randn(2, 1, 8, 9, 9)
    attended = fusion.global_attention(low)
    shallow, deep = (
        fusion.shallow(fusion.narrow(attended) + fusion.wide(attended)),
        fusion.deep(high),
    )
    alpha = fusion.alpha(shallow + deep)
    expected = fusion.out(fusion.shallow_out(alpha * shallow) + fusion.deep_out((1 - alpha) * deep))
    torch.testing.assert_close(fusion(low, high), expected)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    recipe, folder = (
        seeded_recipe(tiny_harmo({"sampler.eta": 0.5})),
        tmp_path_factory.mktemp("harmo"),
    )
    Bundle("harmo", recipe.assemble(recipe.network)).save(Location.of(folder))
    return folder


def test_the_same_input_gives_the_same_picture_unless_steps_or_seed_change(bundle):
    dehaze, hazy = raydehaze.load(bundle), photo(0, 37, 53)
    usual = dehaze(hazy)
    np.testing.assert_array_equal(raydehaze.load(bundle)(hazy), usual)
    assert not np.array_equal(dehaze(hazy, seed=1), usual)
    assert not np.array_equal(dehaze(hazy, steps=4), usual)
    assert dehaze(photo(0, 1, 1)).shape == (1, 1, 3)
    with pytest.raises(UserError, match="from 1 to 1000"):
        dehaze(hazy, steps=0)


def test_an_image_does_not_depend_on_its_batch(bundle):
    dehaze = raydehaze.load(bundle, precision="fp32")
    batch = to_tensor(np.stack([photo(seed) for seed in range(3)]))
    torch.testing.assert_close(dehaze.run(batch)[2:], dehaze.run(batch[2:]), atol=1e-4, rtol=0)


def test_macs_count_every_step(bundle):
    cost = inspect(str(bundle))
    assert 2 * cost["macs_per_step"] < cost["macs"] < 2.2 * cost["macs_per_step"]


def test_a_sampler_that_cannot_dehaze_is_refused():
    with pytest.raises(UserError, match="remove no haze"):
        tiny_harmo({"sampler.steps": 1, "sampler.timestep_spacing": "leading"})


def test_the_pair_fit_recovers_planted_depth():
    clear = to_tensor(photo(0, 96, 128)) * 0.7
    knots = 0.3 + 1.2 * torch.rand(1, 1, 3, 4, generator=torch.Generator().manual_seed(0))
    depth = functional.interpolate(knots, (96, 128), mode="bicubic")
    airlight = torch.tensor([0.85, 0.88, 0.95]).view(1, 3, 1, 1)
    hazy = torch.lerp(airlight, clear, torch.exp(-depth))
    assert (depth_from_pair(hazy, clear) - depth).abs().mean() < 0.05


def test_the_depth_error_ignores_scale_and_shift_but_not_direction():
    depth = torch.rand(2, 1, 9, 9)
    assert depth_error(3 * depth + 7, depth) < 1e-5
    assert depth_error(-depth, depth) == pytest.approx(2, abs=0.01)
    assert stretch(torch.ones(1, 1, 4, 4)).eq(0).all()
