"""Every GPU figure. It needs neither Ray nor MLflow, so it runs on a bare host."""

import itertools
import multiprocessing
import statistics
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

import raydehaze
from benchmarks import networks
from benchmarks.inputs import Options, noise, read_pairs
from benchmarks.measuring import (
    Work,
    at_least,
    at_most,
    figure,
    race,
)
from benchmarks.quality import unchanged_on
from raydehaze.data.cache import CacheSettings
from raydehaze.data.feed import Batch, Feed
from raydehaze.evaluation.metrics import mean_scores, score
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.networks import NETWORKS
from raydehaze.networks.configs import load_config
from raydehaze.networks.sgdn.model import Sgdn
from raydehaze.runs.training_data import TrainingData
from raydehaze.storage.location import Location
from raydehaze.training.job import Job, Outcome, Report
from raydehaze.training.loop import fit
from raydehaze.training.runtime import Runtime

COMPUTE, BATCH = networks.COMPUTE, 4
REPEATS, READERS = 30, 4  # As many readers as Ray Data gives a worker.
TRAINED = {
    "affine": {},
    "sgdn": {},
    "harmo-fast": {"model.depth": False},
}  # The depth stages need Ray.


def realtime(preset: str) -> Work:
    """The network alone, on a 1080p frame's small copy."""
    config = load_config(preset)
    dehazer = Dehazer(Sgdn(config.model), config.data.working_size, COMPUTE).in_realtime()
    return partial(dehazer.run, dehazer.shrink(noise(1080, 1920)))


def sgdn_rows() -> None:
    contenders = {
        "image": partial(networks.our_inference, 256, 256),
        "plain image": partial(networks.peer_inference, None, 256, 256),
        "step": partial(networks.our_step, BATCH),
        "plain step": partial(networks.peer_step, None, BATCH),
    }
    ms = {name: 1000 * each.seconds for name, each in race(contenders, 1, REPEATS).items()}
    for work in ("image", "step"):
        label = f"`sgdn`, one {work}: {ms[work]:.1f} ms against {ms[f'plain {work}']:.1f}"
        at_least(label, ms[f"plain {work}"] / ms[work], 3, "x")
    at_most(f"Its step of batch {BATCH}", ms["step"], 50, " ms")


def harmo_rows() -> None:
    plain = race({"plain": networks.plain_harmo}, 1, 3)["plain"].seconds
    for preset, limit in (("harmo", 100), ("harmo-fast", 12)):
        usage = race({preset: partial(networks.our_harmo, preset)}, 1, REPEATS)[preset]
        label = f"`{preset}`, 256x256, against {1000 * plain:.0f} ms in plain fp32 at 25 steps"
        at_most(label, 1000 * usage.seconds, limit, " ms")
        at_most("Its memory", 1000 * usage.gigabytes, 750, " MB")


def realtime_rows() -> None:
    usage = race({name: partial(realtime, name) for name in ("sgdn-small", "sgdn")}, 1, REPEATS)
    for name, each in usage.items():
        at_least(f"`{name}` in real-time mode at 1080p", 1 / each.seconds, 120, " frames a second")


def gpu(options: Options) -> None:
    for rows in (sgdn_rows, harmo_rows, realtime_rows):
        rows()


class PooledRuntime(Runtime):
    """Processes load the batches, in Ray Data's place."""

    def __init__(self, readers: int) -> None:
        super().__init__(Compute.choose().device)
        self._readers = readers

    def batches(self, feed: Feed, start: int, stop: int | None) -> Iterator[Batch]:
        steps = iter(range(start, stop or sys.maxsize))
        with ProcessPoolExecutor(self._readers, multiprocessing.get_context("spawn")) as pool:
            loads = (pool.submit(feed.load, [step]) for step in steps)
            loading = deque(itertools.islice(loads, 3 * self._readers))
            while loading:
                yield loading.popleft().result()
                loading.extend(itertools.islice(loads, 1))


def train(
    preset: str, settings: Mapping[str, object], folder: Location, readers: int = READERS
) -> tuple[Outcome, list[Report]]:
    config, reports, inputs = load_config(preset, settings), list[Report](), {}
    data = TrainingData.find(config.data).prepare(folder)
    data = data.with_cache(CacheSettings(Path(folder.path) / "cache", config.cluster.cache_gb))
    if model := NETWORKS[config.network].recipe_class().pretrained(config):
        inputs["pretrained"] = folder / "initial"
        Bundle(config.network, model).save(inputs["pretrained"])
    job = Job(config, data, folder / "run", inputs=inputs)
    return fit(job, PooledRuntime(readers), reports.append), reports


def scores_on(model: str, pairs: Path) -> dict[str, float]:
    dehaze = raydehaze.load(model)
    return mean_scores(score(dehaze(each["hazy"]), each["clear"]) for each in read_pairs(pairs))


def _trained_rows(label: str, outcome: Outcome, reports: list[Report], pairs: Path) -> None:
    model, logged = outcome.best.uri, [r.metrics for r in reports if "skipped_share" in r.metrics]
    real = scores_on(model, pairs / "test")
    figure(f"{label} after {outcome.steps:,} steps: real haze", real["psnr"], " dB")
    figure("Its SSIM", real["ssim"], "")
    if (outdoor := pairs.parent / "outdoor").is_dir():
        figure("Outdoors", scores_on(model, outdoor)["psnr"], " dB")
    if (clear := pairs.parent / "no-haze").is_dir():
        figure("Unchanged", unchanged_on(model, clear), " dB")
    speed = statistics.median(each["samples_per_second"] for each in logged)
    figure("Its speed", speed, " samples a second")
    skipped = max(each["skipped_share"] for each in logged)
    at_most("Its steps that were not finite, at worst", 100 * skipped, 0, "%")


def gpu_training(options: Options) -> None:
    torch.set_num_threads(2)  # As a worker has beside its GPU.
    for preset, own in TRAINED.items():
        settings = {"data.uri": str(options.train), "train.minutes": options.minutes or 3}
        if preset == "affine" and (photos := options.pairs.parent / "photos").is_dir():
            settings["data.photos"] = str(photos)
        result = train(
            preset,
            settings | own | {"train.validate_every": None},
            Location.of(options.scratch / preset),
        )
        _trained_rows(f"`{preset}`", *result, options.pairs)
