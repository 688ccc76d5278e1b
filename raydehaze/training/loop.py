"""The one training loop."""

import contextlib
import itertools
import time

import torch

from raydehaze.config.fields import to_plain
from raydehaze.data.dataset import open_dataset
from raydehaze.data.feed import Feed, prefetch
from raydehaze.errors import RunError
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.dehazer import Dehazer
from raydehaze.recipes import RECIPES
from raydehaze.recipes.base import Recipe
from raydehaze.training.checkpoints import Checkpoints, Position
from raydehaze.training.job import Job, Outcome, Report, Tracker
from raydehaze.training.learner import Learner
from raydehaze.training.meter import Meter
from raydehaze.training.runtime import Runtime
from raydehaze.training.schedule import progress_of, validation_due
from raydehaze.training.validation import validate

_MOST_SKIPPED_IN_A_ROW = 20
_BATCHES_AHEAD = 8


def build_recipe(job: Job) -> Recipe:
    inputs = {name: Bundle.load(folder).model for name, folder in job.inputs.items()}
    torch.manual_seed(job.config.train.seed)
    recipe = RECIPES[job.config.network](job.config, inputs)
    if job.start_from:
        recipe.start_from(Bundle.load(job.start_from).model)
    return recipe


def fit(job: Job, runtime: Runtime, track: Tracker) -> Outcome:
    """Train until the budget is spent, from the newest checkpoint if there is one."""
    config, train, leads = job.config, job.config.train, runtime.rank == 0
    recipe = build_recipe(job)
    learner = Learner(recipe, train, runtime)
    checkpoints, position, resumed_from = Checkpoints(job.folder), Position(), None
    if restored := checkpoints.restore():
        position, state = restored
        learner.load_state_dict(state)
        resumed_from = position.step
    progress = progress_of(train, position.step, position.seconds)
    if progress >= 1:
        return _outcome(position, resumed_from, checkpoints)

    dataset, meter = open_dataset(job.dataset), Meter(train.batch_size)
    shipped = Dehazer(recipe.assemble(learner.average), config.data.working_size, learner.compute)
    feed = Feed(
        job.dataset,
        recipe.columns,
        config.data,
        train.seed,
        train.batch_size,
        runtime.rank,
        runtime.world_size,
    )
    stream = prefetch(runtime.batches(feed, position.step, train.steps), _BATCHES_AHEAD)
    with contextlib.closing(stream):
        batches = itertools.chain([next(stream)], stream)  # The clock starts with the data.
        origin = time.monotonic() - position.seconds
        while progress < 1:
            meter.step_begins()
            batch = next(batches)
            meter.batch_arrives()
            step_metrics = learner.step(batch, position.step, progress)
            meter.step_ends(step_metrics)

            position.step += 1
            position.skipped_in_a_row = 0 if step_metrics else position.skipped_in_a_row + 1
            position.seconds = time.monotonic() - origin
            if train.minutes:  # All ranks follow the first one's clock.
                own = torch.tensor(position.seconds * leads, device=runtime.device)
                position.seconds = runtime.sum(own).item()
            before, progress = progress, progress_of(train, position.step, position.seconds)
            _refuse_divergence(position, finished=progress >= 1)

            validates = validation_due(
                train, position.step, position.validated_step, before, progress
            )
            metrics = meter.read() if validates or position.step % train.log_every == 0 else {}
            pictures = []
            if validates:
                position.validated_step = position.step
                scores, pictures = validate(
                    recipe, shipped, dataset, train.validation_images, runtime
                )
                metrics |= {f"validation/{name}": value for name, value in scores.items()}
                if recipe.improves(scores, position.best_scores):
                    position.best_step, position.best_scores = position.step, scores
                    if leads:
                        _bundle(job, shipped, position).save(checkpoints.best(position.step))
            if leads:
                track(Report(position.step, progress, metrics, pictures))
                if validates or position.step % train.checkpoint_every == 0:
                    checkpoints.save(position, learner.state_dict())
    return _outcome(position, resumed_from, checkpoints)


def _refuse_divergence(position: Position, finished: bool) -> None:
    skipped = position.skipped_in_a_row
    if skipped >= _MOST_SKIPPED_IN_A_ROW or (finished and 2 * skipped >= position.step):
        raise RunError(
            f"Training diverged: the loss or its gradient was not finite for {skipped} steps in "
            f"a row, up to step {position.step}. Checkpoints are kept. Try a lower train.lr."
        )


def _bundle(job: Job, shipped: Dehazer, position: Position) -> Bundle:
    provenance = job.provenance | {"step": position.step, "validation": position.best_scores}
    return Bundle(
        job.config.network, shipped.model, shipped.working_size, to_plain(job.config), provenance
    )


def _outcome(position: Position, resumed_from: int | None, checkpoints: Checkpoints) -> Outcome:
    best = checkpoints.best(position.best_step)
    return Outcome(position.step, resumed_from, best, position.best_step, position.best_scores)
