"""Everything that changes over a run, as pure functions."""

import math

from raydehaze.config.schema import TrainConfig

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


def validation_due(
    train: TrainConfig, step: int, last_validated: int, before: float, after: float
) -> bool:
    """After a step that took the progress from `before` to `after`."""
    if after >= 1:
        return True
    if train.validate_every:
        return step % train.validate_every == 0
    crossed = int(after * _VALIDATIONS + 1e-9) > int(before * _VALIDATIONS + 1e-9)
    return crossed and step - last_validated >= _LEAST_STEPS_BETWEEN_VALIDATIONS
