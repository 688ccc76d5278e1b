"""Needs neither Ray nor MLflow: on a bare GPU host, run it with `pytest --noconftest`."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from helpers import (
    AS_IN_THE_PAPER,
    as_vector,
    hazed,
    photo,
    random_batch,
    real_photo,
    seeded_recipe,
    tiny_affine,
    tiny_config,
    tiny_harmo,
)
from torch import distributed

import raydehaze
from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import psnr, ssim_map
from raydehaze.imaging.tensors import to_tensor
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.compute import Compute, gpu_fault, gpu_has_failed
from raydehaze.inference.dehazer import Dehazer
from raydehaze.inference.temporal import TemporalDehazer
from raydehaze.networks.depth.model import DepthEstimator, EstimatorArchitecture
from raydehaze.networks.depth.recipe import estimator_config
from raydehaze.networks.recipe import Recipe
from raydehaze.networks.sgdn.blocks import Block
from raydehaze.storage.location import Location
from raydehaze.training.clock import Clock
from raydehaze.training.learner import Learner
from raydehaze.training.rehearsal import TOLERANCE, difference, rehearse
from raydehaze.training.runtime import Runtime

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

ENCODER = "timm/convnext_atto.d2_in1k"  # Its shape alone: nothing is downloaded.
NETWORKS = {
    "sgdn": lambda settings: tiny_config(AS_IN_THE_PAPER | settings),
    "sgdn-small": tiny_config,
    "harmo-small": tiny_harmo,
    "muon": lambda settings: tiny_affine(ENCODER, {"train.optimiser": "muon"} | settings),
    "affine": partial(tiny_affine, ENCODER),
}
each_network = pytest.mark.parametrize("network", NETWORKS)


def learner_of(network, device, settings=None):
    config = NETWORKS[network]({"train.batch_size": 4} | (settings or {}))
    return Learner(seeded_recipe(config), config.train, Runtime(device))


def losses_of(learner, steps, rows=slice(None)):
    """Each batch differs, so that a graph that kept an old one would show."""
    losses = []
    for step in steps:
        batch = random_batch()
        batch |= {"clear": batch["hazy"] // (2 + step % 3), "seed": batch["seed"] >> step}
        own = {name: values[rows] for name, values in batch.items()}
        losses.append(learner.step(own, step, 0.1).read()["loss/total"])
    return losses


def count_passes(module):
    passes = []
    module.register_forward_hook(lambda *_: passes.append(None))
    return passes


@each_network
@pytest.mark.parametrize("compiled", [False, True])
def test_trained_on_a_gpu_it_gives_the_same_picture_on_a_cpu(network, compiled, tmp_path):
    learner = learner_of(network, "cuda", {"train.precision": "auto", "train.compile": compiled})
    losses = [learner.step(random_batch(), step, 0.1).read()["loss/total"] for step in range(10)]
    assert losses[-1] < losses[0]
    model = learner.recipe.assemble(learner.ema)
    Bundle(NETWORKS[network]({}).network, model).save(Location.of(tmp_path))
    on_gpu = raydehaze.load(tmp_path, device="cuda")
    on_cpu = raydehaze.load(tmp_path, device="cpu", precision="fp32")
    for hazy in (photo(seed, 37, 53) for seed in range(6)):  # The later ones are replayed.
        assert psnr(on_gpu(hazy), on_cpu(hazy)) > 45


@each_network
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("replays", [False, True])
def test_a_step_never_waits_for_the_gpu(network, precision, replays, monkeypatch):
    monkeypatch.setattr(Recipe, "replays", replays)
    learner = learner_of(network, "cuda", {"train.precision": precision})
    for step in range(5):  # Until cuDNN has chosen, and any graph is recorded.
        learner.step(random_batch(), step, 0.1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [learner.step(random_batch(), step, 0.1) for step in range(20)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert results[-1].read()["loss/total"] < results[8].read()["loss/total"]


@each_network
def test_a_replayed_step_that_is_not_finite_changes_nothing(network):
    learner, batch = learner_of(network, "cuda"), random_batch()
    losses_of(learner, range(5))
    learner.step(poisoned := batch | {"clear": batch["clear"] * np.float32("nan")}, 5, 0.1)
    before = as_vector(learner.network.state_dict())
    assert learner.step(poisoned, 6, 0.1).read() is None
    assert torch.equal(as_vector(learner.network.state_dict()), before)
    assert all(np.isfinite(losses_of(learner, range(7, 10))))


def test_fp32_has_all_its_digits():
    network, hazy = seeded_recipe(tiny_config({"model.width": 64})).network, to_tensor(photo(0))
    expected = Dehazer(network, None, Compute.choose("cpu", "fp32")).run(hazy)
    result = Dehazer(network, None, Compute.choose("cuda", "fp32")).run(hazy.cuda()).cpu()
    assert (result - expected).abs().max() < 2e-5
    assert torch.backends.cudnn.allow_tf32  # As the caller had it.


def test_sgdns_blocks_stay_in_half_precision():
    learner, kinds = learner_of("sgdn", "cuda", {"train.precision": "bf16"}), set()
    for block in (each for each in learner.network.modules() if isinstance(each, Block)):
        block.register_forward_hook(lambda _, given, out: kinds.update([given[0].dtype, out.dtype]))
    losses_of(learner, [0])
    assert kinds == {torch.bfloat16}


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_the_check_verbs_steps_agree_with_the_cpus(precision):
    expected, curves = rehearse("cpu", "fp32"), rehearse("cuda", precision)
    gaps = {network: difference(curves[network], expected[network]) for network in expected}
    assert all(gap < TOLERANCE / 2 for gap in gaps.values()), gaps


def _fail_in_a_kernel(_):
    values = torch.zeros(2, device="cuda")
    assert not gpu_has_failed()
    values[torch.full([1], 5, device="cuda")]
    assert gpu_has_failed()


def test_an_error_in_a_kernel_is_noticed():
    torch.multiprocessing.spawn(_fail_in_a_kernel)


def _train_under_nccl(_, folder):
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl", f"file://{folder}/group", world_size=1, rank=0
    )
    alone, runtime = learner_of("sgdn-small", "cuda"), Runtime("cuda")
    runtime.world_size = 2  # So that every collective runs, among the one rank that there is.
    config = tiny_config({"train.batch_size": 8})
    learner, clock = Learner(seeded_recipe(config), config.train, runtime), Clock(runtime)
    halves = [loss / 2 for loss in losses_of(alone, range(4))]
    assert losses_of(learner, range(4)) == pytest.approx(halves, rel=0.02)
    torch.cuda.set_sync_debug_mode("error")
    learner.step(random_batch(), 4, 0.1)
    assert clock.tick(stops=True)[1]
    torch.cuda.set_sync_debug_mode("default")
    assert runtime.gather(["one"]) == ["one"]
    distributed.destroy_process_group()


def test_a_step_under_nccl_never_waits_for_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "=lo")
    torch.multiprocessing.spawn(_train_under_nccl, (tmp_path,))


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(UserError, match="counted from 0"):
        Compute.choose(f"cuda:{torch.cuda.device_count()}")
    assert gpu_fault() is None


@each_network
@pytest.mark.parametrize("micro_batch", [None, 3])
def test_replayed_steps_learn_what_plain_ones_do(network, micro_batch, monkeypatch):
    replayed = learner_of(network, "cuda", {"train.micro_batch": micro_batch})
    monkeypatch.setattr(type(replayed.recipe), "replays", False)
    plain, passes = learner_of(network, "cuda"), count_passes(replayed.network)
    assert losses_of(replayed, range(12)) == pytest.approx(losses_of(plain, range(12)), rel=0.02)
    assert len(passes) <= 8


@pytest.mark.parametrize("network", ["sgdn", "sgdn-small", "affine"])  # Harmo's noise differs.
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_goes_on_alike_on_the_other_device(network, devices):
    first, second = (learner_of(network, device) for device in devices)
    losses_of(first, range(5))
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    later = range(5, 11)
    assert losses_of(second, later) == pytest.approx(losses_of(first, later), rel=0.02)


def _train_as_one_of_two(rank, folder):
    gpus = torch.cuda.device_count()
    torch.cuda.set_device(rank % gpus)
    backend = "cpu:gloo,cuda:nccl" if gpus > 1 else "gloo"  # NCCL refuses to share a GPU.
    distributed.init_process_group(backend, f"file://{folder}/group", world_size=2, rank=rank)
    learner = learner_of("sgdn-small", f"cuda:{rank % gpus}")
    losses = losses_of(learner, range(6), slice(rank, None, 2))
    torch.save((losses, as_vector(learner.network.state_dict()).cpu()), folder / str(rank))
    distributed.destroy_process_group()


def test_two_workers_learn_what_one_does(tmp_path, monkeypatch):
    for library in ("GLOO", "NCCL"):
        monkeypatch.setenv(f"{library}_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(_train_as_one_of_two, (tmp_path,), 2)
    (own, first), (other, second) = (torch.load(tmp_path / rank) for rank in "01")
    assert torch.equal(first, second)
    alone = losses_of(learner_of("sgdn-small", "cuda"), range(6))
    assert np.add(own, other) == pytest.approx(alone, rel=0.02)


def test_the_depth_estimator_trains():
    harmo = tiny_harmo()
    config = estimator_config(harmo, harmo.depth, None)
    learner = Learner(seeded_recipe(config), config.train, Runtime("cuda"))
    losses = losses_of(learner, range(20))
    assert losses[-1] < losses[0]


def test_the_default_depth_teacher_gives_the_same_when_replayed():
    config = json.dumps(transformers.DepthAnythingConfig().to_dict())
    torch.manual_seed(0)
    estimator = DepthEstimator(EstimatorArchitecture(56, 14, config))
    dehazer, passes = Dehazer(estimator, None, Compute.choose("cuda")), count_passes(estimator)
    images = [to_tensor(photo(seed), "cuda") for seed in range(3)]
    plain, replayed = (torch.cat([dehazer.run(each) for each in images]) for _ in range(2))
    assert len(passes) == 4
    assert plain.std() > 0.05
    torch.testing.assert_close(replayed, plain)


def test_a_replayed_model_follows_its_weights_and_serves_threads():
    dehaze, images = raydehaze.load(device="cuda"), [hazed(photo(seed)) for seed in range(16)]
    expected = [raydehaze.load(device="cuda")(image) for image in images]
    passes = count_passes(dehaze.model)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(dehaze, images))
    assert min(map(psnr, results, expected)) > 60
    assert len(passes) <= 4
    dehaze.model.cpu().head.weight.data.zero_()
    dehaze.model.cuda().head.bias.data.zero_()
    assert all(np.array_equal(dehaze(image), image) for image in images)


@pytest.mark.parametrize("model", ["starter", "dcp"])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_every_route_gives_the_cpus_picture(model, precision):
    hazy = hazed(real_photo("coffee.png"))
    on_gpu = raydehaze.load(model, device="cuda", precision=precision)
    expected = raydehaze.load(model, device="cpu", precision="fp32")(hazy)
    smoothed, floats = TemporalDehazer(on_gpu), on_gpu(to_tensor(hazy, "cuda"))
    assert floats.is_cuda
    results = [on_gpu(hazy), *(smoothed(hazy) for _ in range(5))]
    assert min(psnr(result, expected) for result in results) > 48
    assert psnr(255 * floats[0].permute(1, 2, 0).cpu().numpy(), expected.astype(np.float32)) > 40


@pytest.mark.parametrize("side", [128, 256])
def test_ssim_keeps_its_digits_where_contrast_is_faint(side):
    first, second = (0.9 + to_tensor(photo(seed, side, side)) / 20 for seed in (0, 1))
    on_gpu = ssim_map(first.cuda(), second.cuda()).cpu().double()
    torch.testing.assert_close(on_gpu, ssim_map(first.double(), second.double()), atol=2e-3, rtol=0)
