"""What a GPU needs of the loop, as far as a CPU can show it."""

import itertools
import socket
from dataclasses import replace

import numpy as np
import pytest
import torch
from device_reads import device_reads
from helpers import (
    AS_IN_THE_PAPER,
    PAIRS_ONLY,
    as_vector,
    own_settings,
    photo,
    random_batch,
    seeded_recipe,
    tiny_affine,
    tiny_config,
    tiny_harmo,
)

from raydehaze.data.mixture import Mixture
from raydehaze.errors import UserError
from raydehaze.inference import compute
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.inference.model import Model
from raydehaze.networks.configs import load_config
from raydehaze.networks.depth.model import DepthEstimator, EstimatorArchitecture
from raydehaze.storage.location import Location
from raydehaze.training.job import Job
from raydehaze.training.learner import Learner
from raydehaze.training.loop import fit
from raydehaze.training.runtime import Runtime
from raydehaze.training.validation import Validator

LOGS_THE_THIRD = PAIRS_ONLY | {"train.steps": 100, "train.log_every": 3}


class Fed(Runtime):
    """Harmo estimates the depth of the one sample that is no pair."""

    def batches(self, feed, start, stop):
        crop = np.s_[:, : feed.config.data.crop, : feed.config.data.crop]
        batch = {name: v[crop] if v.ndim > 1 else v for name, v in random_batch().items()}
        return itertools.repeat(batch)


class EnoughError(Exception):
    pass


def reads_by_step(job):
    counts = []

    def track(report):
        counts.append(list(reads))
        reads.clear()

    def report(report, seconds):
        if report.step == 6:
            raise EnoughError

    (runtime := Fed()).report = report
    with device_reads() as reads, pytest.raises(EnoughError):
        fit(job, runtime, track)
    return counts


@pytest.mark.parametrize("network", ["sgdn", "sgdn-small", "harmo", "affine", "custom", "fp16"])
def test_only_a_step_that_logs_reads_the_device(network, dataset, tmp_path, monkeypatch):
    config = {
        "sgdn": lambda: tiny_config(LOGS_THE_THIRD | AS_IN_THE_PAPER),
        "sgdn-small": lambda: tiny_config(LOGS_THE_THIRD),
        "harmo": lambda: tiny_harmo(LOGS_THE_THIRD),
        "affine": lambda: tiny_affine("null", LOGS_THE_THIRD | {"model.encoder": None}),
        "custom": lambda: load_config("custom", own_settings(tmp_path) | LOGS_THE_THIRD),
        "fp16": lambda: tiny_config(LOGS_THE_THIRD | {"train.precision": "fp16"}),
    }[network]()
    job = Job(config, Mixture((dataset,)), Location.of(tmp_path / "run"))
    if network == "harmo":
        Bundle("depth", DepthEstimator(EstimatorArchitecture(32))).save(job.folder / "depth")
        job = replace(job, inputs={"estimator": job.folder / "depth"})
        monkeypatch.setattr(Validator, "__init__", lambda *_: None)  # The dataset has no depth.
    _, second, third, *later = reads_by_step(job)
    assert (second, later) == ([], [[], []])
    assert third == ["tolist"]


@pytest.mark.parametrize(
    "read",
    [lambda x: bool(x.isfinite().all()), lambda x: x.sum().item(), lambda x: x[x > 0], np.asarray],
)
def test_the_count_sees_each_kind_of_read(read):
    with device_reads() as reads:
        read(torch.ones(9))
    assert reads


def _count_as_rank(rank, job):
    group = f"file://{job.folder.path}-group"
    torch.distributed.init_process_group("gloo", group, rank=rank, world_size=2)
    if counts := reads_by_step(job):  # Only the first rank has a tracker.
        assert counts[3:] == [[], []]
    assert bool(counts) == (rank == 0)


@pytest.mark.slow
def test_two_workers_read_no_more(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    job = Job(tiny_config(LOGS_THE_THIRD), Mixture((dataset,)), Location.of(tmp_path / "run"))
    torch.multiprocessing.spawn(_count_as_rank, (job,), nprocs=2)


def learner_of(settings):
    config = tiny_config(settings)
    return Learner(seeded_recipe(config), config.train, Runtime())


def test_a_step_that_is_not_finite_leaves_the_weights_and_the_optimisers_as_they_were():
    skipping, plain = (learner_of({"train.weight_decay": 0.1}) for _ in range(2))
    batch = random_batch()
    for step in range(3):
        poisoned = batch | {"clear": batch["clear"] * np.float32("nan")}
        assert skipping.step(poisoned, step, 0.1).read() is None
        for learner in (skipping, plain):
            learner.step(batch, step, 0.1)
    assert torch.equal(*(as_vector(each.network.state_dict()) for each in (skipping, plain)))


def test_fp16_lowers_its_scale_until_it_has_the_gradient_of_fp32():
    half, exact = (learner_of({"train.precision": each}) for each in ("fp16", "fp32"))
    half.load_state_dict(half.state_dict() | {"loss_scale": torch.tensor(2.0**24)})
    tries = (half.step(random_batch(), step, 0.1).read() for step in range(12))
    assert next(tries) is None
    expected = exact.step(random_batch(), 0, 0.1).read()
    assert next(filter(None, tries)) == pytest.approx(expected, rel=0.02)
    exact.load_state_dict(half.state_dict())


def test_an_image_that_overflows_fp16_is_done_in_fp32():
    class Loud(Model):
        def predict(self, hazy, steps=None, seed=0):
            return torch.conv2d(hazy * 1e3, torch.eye(3).view(3, 3, 1, 1) * 1e3) / 1e6

    image = photo(0)
    assert np.array_equal(Dehazer(Loud(None), None, Compute.choose("cpu", "fp16"))(image), image)


@pytest.mark.parametrize(("generation", "precision"), [(6, "fp32"), (7, "fp16"), (9, "bf16")])
def test_a_gpu_gets_the_half_precision_that_it_has(monkeypatch, generation, precision):
    monkeypatch.setattr(compute, "gpu_fault", lambda index: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (generation, 5))
    assert Compute.choose("cuda").precision == precision


def test_mps_is_taken_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match="Apple silicon"):
        Compute.choose("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert str(Compute.choose("mps")) == "mps fp32"


def test_without_a_compiler_it_trains_eagerly_and_says_so(monkeypatch, caplog):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert learner_of({"train.compile": True}).step(random_batch(), 0, 0.1).read()
    assert "without train.compile" in caplog.text
