"""Everything that changes over a run, as pure functions."""

import math

from raydehaze.config.schema import TrainConfig
from raydehaze.training.checkpoints import Position
from raydehaze.training.job import Job

_VALIDATIONS = 10
_LEAST_STEPS_BETWEEN_VALIDATIONS = 100


def progress_of(train: TrainConfig, step: int, seconds: float) -> float:
    """The share of the budget that is spent."""
    by_steps = step / train.steps if train.steps else 0.0
    by_time = seconds / (60 * train.minutes) if train.minutes else 0.0
    return min(1.0, max(by_steps, by_time))


def learning_rate(train: TrainConfig, progress: float) -> float:
    rise = min(1.0, max(0.01, progress / train.warmup)) if train.warmup else 1.0
    cosine = (1 + math.cos(math.pi * progress)) / 2
    return train.lr * rise * (train.final_lr_ratio + (1 - train.final_lr_ratio) * cosine)


def ema_decay(train: TrainConfig, step: int) -> float:
    """Warms up, so that a short run's average is not mostly the initial weights."""
    return min(train.ema_decay, (1 + step) / (10 + step))


def parts_done(progress: float, parts: int) -> int:
    return int(progress * parts + 1e-9)


def validation_due(job: Job, position: Position, before: float, after: float) -> bool:
    """After a step that took the progress from `before` to `after`."""
    parts, every = job.validations or _VALIDATIONS, job.config.train.validate_every
    crossed = parts_done(after, parts) > parts_done(before, parts)
    if after >= 1 or job.validations:
        return crossed or after >= 1
    if every:
        return position.step % every == 0
    return crossed and position.step - position.validated_step >= _LEAST_STEPS_BETWEEN_VALIDATIONS
