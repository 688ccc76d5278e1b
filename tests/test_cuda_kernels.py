"""Our Triton kernels against torch's own layers in fp64."""

import copy

import pytest
import torch

from raydehaze.layers.channels import ChannelNorm
from raydehaze.layers.depthwise import DepthwiseConv
from raydehaze.layers.kernels import can_compile, wants_gpu_kernels
from raydehaze.networks.harmo.modules import ActivatedNorm

pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() and can_compile(torch.device("cuda"))),
    reason="needs a GPU and Triton",
)
each_shape = pytest.mark.parametrize("shape", [(7, 24, 37, 53), (1, 64, 1, 4099), (2, 80, 64, 48)])


def results_of(layer, features, gradient):
    features = features.clone().requires_grad_()
    output = layer(features)
    if not output.requires_grad:
        return [output]
    return [output, *torch.autograd.grad(output, [features, *layer.parameters()], gradient)]


def assert_agrees(layer, shape):
    torch.manual_seed(0)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    features, gradient = (torch.randn(2, *shape) + torch.randn(2, *shape[:2], 1, 1)).bfloat16()
    expected = results_of(copy.deepcopy(layer).double(), features.double(), gradient.double())
    assert wants_gpu_kernels(features.cuda())
    results = results_of(layer.cuda(), features.cuda(), gradient.cuda())
    for result, truth in zip(results, expected, strict=True):
        assert (result.cpu() - truth).abs().max() < 0.01 * truth.abs().max()


@each_shape
@pytest.mark.parametrize(("size", "dilation", "bias"), [(3, 1, True), (5, 1, False), (7, 3, False)])
def test_depthwise_convolution(shape, size, dilation, bias):
    assert_agrees(DepthwiseConv(shape[1], size, dilation, bias), shape)


@each_shape
def test_channel_norm(shape):
    assert_agrees(ChannelNorm(shape[1]), shape)


@each_shape
@torch.no_grad()
def test_activated_norm(shape):
    assert_agrees(ActivatedNorm(shape[1] // 4 if shape[1] < 64 else 16, shape[1]), shape)
