"""Scores and times a trained model under another sampler."""

import functools
import statistics
import time
from dataclasses import replace
from typing import cast

from raydehaze.config.schema import Config
from raydehaze.data.held_out import validation_pairs
from raydehaze.diffusion.sampler import Sampler
from raydehaze.evaluation.harm import pair_scores
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.storage.location import Location
from raydehaze.training.job import Job, Report, Tracker
from raydehaze.training.scores import as_metrics, summarise, with_metric

_load = functools.lru_cache(1)(Bundle.load)


def with_sampler(bundle: Bundle, sampler: Sampler) -> Bundle:
    """Changes the bundle's model in place."""
    bundle.model.architecture = replace(bundle.model.architecture, sampler=sampler)
    return bundle


def sampler_of(config: Config) -> Sampler:
    """The config of any network that samples has this section."""
    return cast(Sampler, vars(config)["sampler"])


def try_sampler(job: Job, device: str, seed: int, results: Location, track: Tracker) -> None:
    bundle = with_sampler(_load(job.inputs["model"]), sampler_of(job.config))
    train = job.config.train
    dehazer = Dehazer(bundle.model, bundle.working_size, Compute.choose(device, train.precision))
    scores, seconds = [], []
    for read in validation_pairs(job.data, train.validation_images, ("hazy", "clear")):
        images, began = read(), time.perf_counter()
        output = dehazer(images["hazy"], seed=seed)
        seconds.append(time.perf_counter() - began)
        usual = pair_scores(output, images["hazy"], images["clear"])
        scores.append(with_metric(usual, job.metric, output, images["clear"], device))
    means, by_pair = summarise(scores, [], job.metric)
    results.write_json(means)
    # The median leaves out the first image's warm-up.
    metrics = as_metrics(means) | {"latency": statistics.median(seconds)}
    track(Report(0, 1, metrics, by_pair=by_pair))
