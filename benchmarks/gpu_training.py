"""Trains one preset in this process, and scores it. It needs neither Ray nor MLflow."""

import argparse
import itertools
import multiprocessing
import statistics
import sys
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from quality import unchanged_on
from rows import at_most, figure

import raydehaze
from raydehaze.config.files import parse_overrides
from raydehaze.data.cache import CacheSettings
from raydehaze.data.feed import Batch, Feed
from raydehaze.data.loading import read_match
from raydehaze.data.sources import scan
from raydehaze.evaluation.metrics import mean_scores, score
from raydehaze.inference.bundle import Bundle, copy_bundle
from raydehaze.inference.compute import Compute
from raydehaze.networks import NETWORKS
from raydehaze.networks.configs import load_config
from raydehaze.runs.training_data import TrainingData
from raydehaze.storage.location import Location
from raydehaze.training.job import Job, Outcome, Report
from raydehaze.training.loop import fit
from raydehaze.training.runtime import Runtime

READERS = 4  # As many as Ray Data gives a worker.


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
    dehaze, source = raydehaze.load(model), scan(Location.of(pairs))
    images = (read_match(match, source.files) for match in source.pairing.matches)
    return mean_scores(score(dehaze(each["hazy"]), each["clear"]) for each in images)


def rows(label: str, outcome: Outcome, reports: list[Report], pairs: Path) -> bool:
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
    return at_most("Its steps that were not finite, at worst", 100 * skipped, 0, "%")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="As for quality.py.")
    parser.add_argument("preset")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--readers", type=int, default=READERS)
    parser.add_argument("--keep", help="A folder for the bundle.")
    options = parser.parse_args()
    settings = {"data.uri": str(options.pairs / "train")} | parse_overrides(options.settings)
    torch.set_num_threads(2)  # As a worker has beside its GPU.
    with tempfile.TemporaryDirectory() as scratch:
        outcome, reports = train(options.preset, settings, Location.of(scratch), options.readers)
        if options.keep:
            copy_bundle(outcome.best, Location.of(options.keep))
        return rows(f"`{options.preset}`", outcome, reports, options.pairs)


if __name__ == "__main__":
    sys.exit(not main())
