"""The one training loop."""

import itertools
from contextlib import closing
from dataclasses import replace

import torch

from raydehaze.data.feed import Feed, prefetch
from raydehaze.errors import RunError
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.memory import reusing_freed_memory
from raydehaze.networks.configs import recipe_for
from raydehaze.networks.recipe import Recipe
from raydehaze.training.checkpoints import Position
from raydehaze.training.clock import Clock
from raydehaze.training.job import Job, Outcome, Report, Tracker
from raydehaze.training.journal import Journal
from raydehaze.training.learner import Learner
from raydehaze.training.meter import Meter
from raydehaze.training.runtime import Runtime
from raydehaze.training.schedule import progress_of, validation_due
from raydehaze.training.threads import ThreadGovernor
from raydehaze.training.validation import Validator

_MOST_SKIPPED_IN_A_ROW = 20
_BATCHES_AHEAD = 8


class DivergedError(RunError):
    pass


def build_recipe(job: Job) -> Recipe:
    """The job's bundles are the run's own copies, which the driver has accepted."""
    inputs = {
        name: Bundle.load(folder, trust_code=True).model for name, folder in job.inputs.items()
    }
    torch.manual_seed(job.config.train.seed)
    recipe = recipe_for(job.config, inputs)
    if job.start_from:
        recipe.start_from(Bundle.load(job.start_from, trust_code=True).model)
    return recipe


@reusing_freed_memory()
def fit(job: Job, runtime: Runtime, track: Tracker) -> Outcome:
    """Train until the budget is spent, from the newest checkpoint if there is one."""
    train = replace(job.config.train, minutes=job.minutes or job.config.train.minutes)
    recipe = build_recipe(job)
    learner = Learner(recipe, train, runtime)
    journal, clock = Journal(job, learner, track), Clock(runtime)
    validator = Validator(job, learner, journal.checkpoints, clock)
    resumed = journal.resume()
    position, resumed_from = resumed or Position(), resumed.step if resumed else None
    if job.validates_first and not resumed:
        journal.report(validator.keep_best(position, Report(0, 0)))
        position.first_scores = position.best_scores

    progress = progress_of(train, position.step, position.seconds)
    feed = Feed(job.data, recipe.columns, job.config, runtime.rank, runtime.world_size)
    stream = prefetch(runtime.batches(feed, position.step, train.steps), _BATCHES_AHEAD)
    with closing(stream), closing(journal.checkpoints), closing(ThreadGovernor()) as threads:
        first = [next(stream)] if progress < 1 else []  # The clock starts with the data.
        clock.start(position.seconds)
        batches = itertools.chain(first, stream)
        meter = Meter(runtime, train.batch_size, position.skipped_in_a_row)
        told_to_stop = stops = False
        while progress < 1 and not stops:
            meter.step_begins()
            with clock.waiting_for_data():
                batch = next(batches)
            meter.batch_arrives()
            meter.step_ends(learner.step(batch, position.step, progress))
            if train.minutes:  # Their number changes the rounding, and a step budget must repeat.
                threads.adjust()

            position.step += 1
            position.seconds, stops = clock.tick(told_to_stop)
            before, progress = progress, progress_of(train, position.step, position.seconds)
            validates = validation_due(job, position, before, progress)
            metrics = meter.read() if validates or position.step % train.log_every == 0 else {}
            position.skipped_in_a_row = meter.skipped_in_a_row
            _refuse_divergence(position, finished=progress >= 1)

            saves = validates or stops or journal.checkpoint_due(position.step)
            report = Report(position.step, progress, metrics, has_checkpoint=saves)
            report = validator.keep_best(position, report) if validates else report
            runtime.report(report, position.seconds)
            told_to_stop = journal.report(report)
            if validates and job.validations and runtime.largest(told_to_stop)[0]:
                break
            if saves:
                journal.checkpoint(position)

    best = journal.checkpoints.best(position.best_step)
    all_scores = position.best_scores, position.first_scores
    return Outcome(position.step, resumed_from, best, position.best_step, *all_scores)


def _refuse_divergence(position: Position, finished: bool) -> None:
    skipped = position.skipped_in_a_row
    if skipped >= _MOST_SKIPPED_IN_A_ROW or (finished and 2 * skipped >= position.step):
        raise DivergedError(
            f"Training diverged: the loss or its gradient was not finite for {skipped} steps in "
            f"a row, up to step {position.step}. Checkpoints are kept. Try a lower train.lr."
        )
