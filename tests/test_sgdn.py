import numpy as np
import pytest
import torch
from helpers import seeded_recipe, tiny_config
from torch.nn import functional

from raydehaze.layers.depthwise import DepthwiseConv
from raydehaze.networks.sgdn import blocks
from raydehaze.networks.sgdn.blocks import SelectiveKernelAttention
from raydehaze.networks.sgdn.bridge import CrossAttention, enhance_colour
from raydehaze.networks.sgdn.model import Sgdn
from raydehaze.networks.sgdn.phase import PhaseIntegration, from_polar, to_polar
from raydehaze.training.learner import Learner
from raydehaze.training.runtime import Runtime
from raydehaze.workflows.inspect import inspect

ABLATIONS = [
    {},
    {"model.contrast_path": False},
    {"model.affine_stride": None},
    {"model.affine_stride": None, "model.contrast_path": False},
    *({"model.colour_spaces": spaces} for spaces in ("rgb", "ycbcr", "rgb+hsv", "rgb+yuv")),
    {"model.bridge": False, "model.colour_module": False},
    {"model.bridge": False},
    {"model.colour_module": False},
    {"model.phase_module": False},
    {"model.attention_module": False},
    {"loss.ssim": 0, "loss.fourier": 0},
    {"loss.fourier": 0},
    {"loss.l1": 0},
]


def batch_of(hazy):
    return {"hazy": hazy, "clear": hazy // 2, "seed": np.arange(len(hazy))}


def test_the_paper_preset_has_the_papers_size():
    result = inspect("sgdn")
    assert 11e6 <= result["parameters"] <= 13.4e6
    assert 45e9 <= result["macs"] <= 54e9


@pytest.mark.parametrize("ablation", ABLATIONS, ids=str)
def test_every_ablation_trains_and_every_parameter_gets_a_gradient(ablation):
    config = tiny_config({"model.width": 16, "loss.l1": 1, "loss.fourier": 0.1} | ablation)
    learner = Learner(seeded_recipe(config), config.train, Runtime())
    batch = batch_of(np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8))
    losses = [learner.step(batch, step, 0.1).read()["loss/total"] for step in range(4)]
    assert losses[-1] < losses[0]
    parameters = learner.network.named_parameters()
    assert [name for name, p in parameters if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_flat_crops_give_finite_gradients(level, precision):
    config = tiny_config({"train.precision": precision})
    learner = Learner(seeded_recipe(config), config.train, Runtime())
    metrics = learner.step(batch_of(np.full((4, 32, 32, 3), level, np.uint8)), 0, 0.1).read()
    assert metrics["gradient_norm"] < 1e4


@pytest.mark.parametrize(("size", "dilation"), [(5, 1), (7, 3)])
def test_the_fast_depthwise_convolution_equals_torchs(size, dilation):
    layer = DepthwiseConv(6, size, dilation).double()
    features = torch.randn(3, 6, 13, 20, dtype=torch.double, requires_grad=True)
    gradient, inputs = torch.randn_like(features), (features, layer.weight, layer.bias)
    expected = functional.conv2d(*inputs, padding="same", dilation=dilation, groups=6)
    torch.testing.assert_close(output := layer(features), expected)
    torch.testing.assert_close(
        torch.autograd.grad(output, inputs, gradient),
        torch.autograd.grad(expected, inputs, gradient),
    )


@pytest.mark.parametrize("width", [8, 64])
def test_the_fast_kernel_selection_equals_the_plain_formula(width):
    layer = SelectiveKernelAttention(width).double()
    features = torch.randn(2, width, 9, 11, dtype=torch.double, requires_grad=True)
    near, far = layer.near(features), layer.far(features)
    both = torch.cat([near, far], 1)
    choice = layer.select(torch.stack([both.mean(1), both.amax(1)], 1)).sigmoid()
    expected = layer.project(near * choice[:, :1] + far * choice[:, 1:])
    torch.testing.assert_close(output := layer(features), expected)
    gradient, inputs = torch.randn_like(features), [features, *layer.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad(output, inputs, gradient),
        torch.autograd.grad(expected, inputs, gradient),
    )
    with torch.no_grad():
        torch.testing.assert_close(layer(features), expected)


@pytest.mark.parametrize("size", [(8, 12), (7, 9)])
def test_the_polar_transform_matches_numpy_and_inverts(size):
    features = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0))
    amplitude, phase = to_polar(features + 5)
    features -= features.mean((2, 3), keepdim=True)
    expected = np.fft.rfft2(features.numpy(), norm="ortho")
    np.testing.assert_allclose(torch.polar(amplitude, phase), expected, atol=1e-5)
    if size[0] % 2 == 0:
        assert phase[..., 4, 6].unique().tolist() == pytest.approx([0, torch.pi])
    torch.testing.assert_close(from_polar(amplitude, phase, size[1]), features)


def test_recomputing_large_features_keeps_less_and_changes_no_gradient(monkeypatch):
    layer, features = blocks.FeedForward(8), torch.randn(2, 8, 9, 11, requires_grad=True)

    def gradients_and_kept():
        kept = []
        hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t)
        with hooks, torch.autocast("cpu"):
            total = layer(features).float().square().sum()
        return torch.autograd.grad(total, [features, *layer.parameters()]), max(
            map(torch.numel, kept)
        )

    plain, largest = gradients_and_kept()
    monkeypatch.setattr(blocks, "_VALUES_WORTH_RECOMPUTING", 1)
    recomputed, now_largest = gradients_and_kept()
    torch.testing.assert_close(recomputed, plain)
    assert now_largest == largest / 4


def test_phase_integration_gives_both_streams_one_phase():
    streams = torch.randn(2, 4, 8, 10, generator=torch.Generator().manual_seed(0))
    before, after = (torch.fft.rfft2(each) for each in (streams, PhaseIntegration(4)(streams)))
    expected = torch.polar(before.abs(), before[:1].angle())
    expected[..., 0, 0] = before[..., 0, 0]
    torch.testing.assert_close(after, expected, atol=1e-4, rtol=0)


def test_phase_integration_does_not_jump_where_a_phase_wraps():
    module, generator = PhaseIntegration(1), torch.Generator().manual_seed(0)
    torch.nn.init.constant_(module.guide_phase.weight, 0.3)
    spectrum = torch.fft.rfft2(torch.randn(2, 1, 8, 8, generator=generator))
    outputs = []
    for side in (1, -1):
        spectrum[1, 0, 1, 1] = complex(-5, side * 1e-4)
        outputs.append(module(torch.fft.irfft2(spectrum)))
    torch.testing.assert_close(*outputs, atol=1e-3, rtol=0)


def test_channel_attention_is_attention_within_each_head():
    attention = CrossAttention(16)
    torch.nn.init.uniform_(attention.temperature, 1, 3)
    query, key = torch.randn(2, 1, 16, 5, 6)
    heads = [functional.normalize(part.view(8, 2, 30), dim=-1) for part in (query, key)]
    expected = (heads[0] @ heads[1].mT * attention.temperature).softmax(-1)
    weights = attention._channel_weights(query, key)[0]
    torch.testing.assert_close(weights, torch.block_diag(*expected))


def test_the_contrast_path_starts_as_the_input_and_amplifies_only_edges():
    network = Sgdn(tiny_config({"model.affine_stride": None}).model)
    hazy = torch.full((1, 3, 32, 64), 0.6)
    hazy[..., 32:] = 0.61
    torch.testing.assert_close(network.predict(hazy), hazy)
    torch.nn.init.ones_(network.heads[0].bias[3:])
    row = network.predict(hazy)[0, 0, 16]
    assert row[32] - row[31] > 0.04
    torch.testing.assert_close(row[[0, -1]], torch.tensor([0.6, 0.61]))


def test_colour_enhancement_is_equations_7_and_8():
    main, guide = torch.randn(2, 2, 8, 4, 4)
    centred = guide - guide.mean(1, keepdim=True)
    expected = centred.mean((2, 3), keepdim=True).softmax(1) * main + guide
    torch.testing.assert_close(enhance_colour(main, guide), expected)
