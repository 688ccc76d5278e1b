import math
import socket
from dataclasses import replace

import pytest
import torch
from helpers import (
    AS_IN_THE_PAPER,
    as_vector,
    last_weights,
    random_batch,
    seeded_recipe,
    tiny_config,
)

from raydehaze.data.dataset import Dataset
from raydehaze.data.mixture import Mixture
from raydehaze.data.sources import scan_photos
from raydehaze.errors import RunError, UserError
from raydehaze.evaluation.metrics import mean_scores, score
from raydehaze.inference.bundle import Bundle
from raydehaze.runs.datasets import ensure_prepared
from raydehaze.storage.location import Location
from raydehaze.training import threads
from raydehaze.training.checkpoints import Checkpoints
from raydehaze.training.job import Job
from raydehaze.training.learner import Learner
from raydehaze.training.loop import build_recipe, fit
from raydehaze.training.muon import Muon
from raydehaze.training.runtime import Runtime
from raydehaze.training.schedule import learning_rate


class KilledError(Exception):
    pass


@pytest.fixture
def job(tmp_path, dataset, photos):
    found = ensure_prepared(scan_photos(photos, photos.files()), photos.parent / "prepared")

    def make(name, overrides=None):
        config = tiny_config(overrides)
        data = Mixture((dataset,), found if any(config.data.shares) else None)
        return Job(config, data, Location.of(tmp_path / name))

    return make


def run(job, runtime=None):
    reports = []
    return fit(job, runtime or Runtime(), reports.append), reports


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (64, 16, 1, 1), (8, 8)])
def test_muon_steps_as_torchs_does(shape):
    torch.manual_seed(0)
    start, gradients = torch.randn(2, *shape), torch.randn(3, 2, *shape)
    ours, theirs = [each.clone() for each in start], [each.flatten(1).clone() for each in start]
    optimisers = [
        Muon([{"params": ours}], 0.1, 0.2, torch.float32),
        torch.optim.Muon(theirs, 0.1, 0.2, adjust_lr_fn="match_rms_adamw"),
    ]
    for step in gradients:
        for own, other, gradient in zip(ours, theirs, step, strict=True):
            own.grad, other.grad = gradient.clone(), gradient.flatten(1).clone()
        for optimiser in optimisers:
            optimiser.step()
    expected = torch.stack(theirs).view_as(start) - start * 0.98**3
    error = torch.stack(ours) - start * 0.98**3 - expected
    assert error.norm() < 0.03 * expected.norm()  # Torch's is in bf16.


def train_as_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    config = tiny_config({"train.precision": ("fp32", "bf16")[rank]})
    learner = Learner(seeded_recipe(config), config.train, Runtime())
    for step in range(3):
        learner.step(random_batch(), step, 0.1)
    first, second = learner.runtime.gather([as_vector(learner.network.state_dict())])
    assert torch.equal(first, second)


@pytest.mark.slow
def test_workers_that_round_differently_keep_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    torch.multiprocessing.spawn(train_as_rank, (tmp_path,), nprocs=2)


def test_a_short_run_with_a_slow_average_beats_the_hazy_input(job, dataset):
    settings = {"train.steps": 60, "train.ema_decay": 0.9999, "train.lr": 4e-3}
    outcome, reports = run(job("run", settings))
    data = Dataset(dataset)
    hazy = mean_scores(score(*data.read(pair).values()) for pair in data.splits["validation"])
    assert outcome.metrics["psnr"] > hazy["psnr"] + 2
    assert outcome.metrics["input_psnr"] == pytest.approx(hazy["psnr"])
    assert set(reports[-1].metrics) >= {"loss/rms", "loss/ssim", "data_wait_share"}


@pytest.mark.parametrize("recipe", [{}, AS_IN_THE_PAPER], ids=["small", "paper"])
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(job, recipe):
    settings = recipe | {"train.steps": 10, "train.checkpoint_every": 5}
    run(whole := job("whole", settings))

    def kill(report):
        if report.step == 7:
            raise KilledError

    with pytest.raises(KilledError):
        fit(broken := job("broken", settings), Runtime(), kill)
    (broken.folder / "checkpoints/step-000000006/state.pt").write(b"half-written")
    outcome, reports = run(broken)
    assert (outcome.resumed_from, reports[1].step) == (5, 6)
    resumed, unbroken = (Checkpoints(each.folder).restore().state for each in (broken, whole))
    for part in ("network", "average"):
        assert torch.equal(as_vector(resumed[part]), as_vector(unbroken[part]))


def test_accumulation_gives_the_weights_of_one_batch(job):
    run(whole := job("whole"))
    run(parts := job("parts", {"train.micro_batch": 3}))
    start = as_vector(build_recipe(whole).network.state_dict())
    first, second = (as_vector(last_weights(each.folder)) for each in (whole, parts))
    assert (first - second).norm() < 0.01 * (first - start).norm()


def test_the_best_weights_are_kept_and_old_checkpoints_pruned(job):
    noisy = job("run", {"train.steps": 8, "train.validate_every": 1, "train.lr": 0.05})
    outcome, reports = run(noisy)
    curve = [report.metrics["validation/score"] for report in reports]
    assert outcome.metrics["score"] == max(curve)
    assert Bundle.load(outcome.best).provenance["step"] == 1 + curve.index(max(curve))
    assert len((noisy.folder / "checkpoints").files()) == 6
    assert len((noisy.folder / "best").files()) <= 4


def test_a_time_budget_ends_the_run_with_a_decayed_rate(job):
    timed = job("run", {"train.steps": None, "train.minutes": 0.03, "train.log_every": 1})
    outcome, reports = run(timed)
    assert outcome.steps == len(reports) > 1
    assert reports[-1].progress == 1
    assert reports[-1].metrics["lr"] == learning_rate(timed.config.train, reports[-2].progress)


def test_the_rate_is_torchs_cosine():
    train = tiny_config({"train.warmup": 0}).train
    optimiser = torch.optim.SGD([torch.zeros(1)], train.lr)
    oracle = torch.optim.lr_scheduler.CosineAnnealingLR(
        optimiser, 20, train.lr * train.final_lr_ratio
    )
    for step in range(21):
        assert learning_rate(train, step / 20) == pytest.approx(oracle.get_last_lr()[0])
        optimiser.step()
        oracle.step()


class Poisoned(Runtime):
    def __init__(self, bad_steps):
        super().__init__()
        self.bad_steps = bad_steps

    def batches(self, feed, start, stop):
        for step, batch in enumerate(super().batches(feed, start, stop), start):
            poison = math.nan if step in self.bad_steps else 1
            yield batch | {"clear": (batch["clear"] * poison).astype("float32")}


def test_a_nan_step_is_skipped(job):
    _, reports = run(skipping := job("run"), Poisoned({1}))
    assert reports[-1].metrics["skipped_share"] == 0.25
    assert as_vector(last_weights(skipping.folder)).isfinite().all()


def test_lasting_nans_fail_the_run_and_keep_a_good_checkpoint(job):
    failing = job("run", {"train.steps": 40, "train.checkpoint_every": 2})
    with pytest.raises(RunError, match="diverged"):
        run(failing, Poisoned(range(2, 40)))
    assert as_vector(last_weights(failing.folder)).isfinite().all()


def test_fine_tuning_starts_from_the_given_weights(job):
    outcome, _ = run(job("first"))
    tuned = replace(job("second", {"train.seed": 9}), start_from=outcome.best)
    expected = as_vector(Bundle.load(outcome.best).model.state_dict())
    assert torch.equal(as_vector(build_recipe(tuned).network.state_dict()), expected)
    with pytest.raises(UserError, match="do not fit"):
        build_recipe(replace(job("wider", {"model.width": 16}), start_from=outcome.best))


def test_a_run_that_is_told_to_stop_leaves_a_checkpoint_and_its_curves(job):
    stopped = job("run", {"train.steps": 8, "train.log_every": 1})
    assert fit(stopped, Runtime(), lambda report: report.step >= 3).steps == 4
    outcome, reports = run(stopped)  # To a tracker that has seen nothing.
    assert outcome.resumed_from == 4
    assert [report.step for report in reports if report.metrics] == list(range(1, 9))


def test_threads_follow_the_free_cores_up_to_the_workers_share(monkeypatch):
    clocks, usual, counts = [0.0, 0.0], torch.get_num_threads(), []
    monkeypatch.setattr(threads, "_clocks", lambda: tuple(clocks))
    monkeypatch.setattr(threads, "_SECONDS_BETWEEN_LOOKS", -torch.inf)
    torch.set_num_threads(3)
    governor = threads.ThreadGovernor()
    for free_cores in (1.4, 0.2, 1.8, 8, 1):
        clocks[:] = clocks[0] + 2, clocks[1] + 2 * free_cores
        governor.adjust()
        counts.append(torch.get_num_threads())
    governor.close()
    counts.append(torch.get_num_threads())
    torch.set_num_threads(usual)
    assert counts == [1, 1, 2, 3, 1, 3]
