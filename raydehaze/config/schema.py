"""The sections that every training config has. Each recipe adds its own."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from raydehaze.config.fields import setting
from raydehaze.errors import UserError

Precision = Literal["auto", "fp32", "bf16"]


def check_name(key: str, name: str | None) -> None:
    """Names become folders and parts of `models:/` URIs."""
    if name is not None and not re.fullmatch(r"\w[\w.-]{0,127}", name):
        raise UserError(f"{key} may hold only letters, digits, '_', '.' and '-', not {name!r}.")


@dataclass(frozen=True)
class DataConfig:
    uri: str | None = setting(None, "Image pairs or prepared shards: a folder or `s3://` prefix.")
    crop: int = setting(256, "Side of the square training crops, in pixels.", least=16)
    working_size: int | None = setting(
        None, "Shrink images to this short side, in training and inference alike.", least=16
    )
    zoom: float = setting(
        1.0, "Each crop is zoomed in or out by a random factor up to this.", least=1, most=4
    )
    flips: bool = setting(True, "Flip crops and turn them by quarters, at random.")
    jitter: float = setting(
        0.0, "How far each pair's haze, exposure and tint vary at random.", least=0, most=3
    )

    def check_crop(self, multiple: int) -> None:
        if self.crop % multiple:
            raise UserError(f"data.crop must be a multiple of {multiple}, not {self.crop}.")


@dataclass(frozen=True)
class TrainConfig:
    steps: int | None = setting(None, "Optimiser steps.", least=1)
    minutes: float | None = setting(
        None, "A wall-clock budget in place of steps. Given both, the first to end wins.", above=0
    )
    batch_size: int = setting(4, "Samples in a step, over all workers.", least=1)
    micro_batch: int | None = setting(
        None, "Most samples in one forward pass; gradients accumulate over the rest.", least=1
    )
    optimiser: Literal["adamw", "muon"] = setting(
        "adamw", "`muon` learns more in a step, at the same `lr`. AdamW keeps the thin layers."
    )
    lr: float = setting(4e-4, "Peak learning rate.", above=0)
    final_lr_ratio: float = setting(
        1e-4, "The cosine decay ends at this share of `lr`.", least=0, most=1
    )
    warmup: float = setting(0.0, "Share of the run over which `lr` rises.", least=0, below=1)
    weight_decay: float = setting(0.0, "Decoupled weight decay.", least=0)
    clip_norm: float | None = setting(1.0, "Gradients are clipped to this norm.", above=0)
    ema_decay: float = setting(
        0.999, "Decay of the weight average that is validated and shipped.", least=0, below=1
    )
    seed: int = setting(0, "Fixes the first weights and every sample.", least=0, below=2**32)
    init_from: str | None = setting(None, "A model whose weights training starts from.")
    precision: Precision = setting("auto", "`auto` is bf16 where the hardware has it.")
    compile: bool | None = setting(None, "Compile the blocks. By default, in long GPU runs.")
    validate_every: int | None = setting(
        None, "Steps between validations. By default, up to ten in a run.", least=1
    )
    validation_images: int = setting(64, "Most pairs scored in one validation.", least=1)
    checkpoint_every: int = setting(
        1000, "Steps between checkpoints. Each validation takes one too.", least=1
    )
    checkpoint_minutes: float = setting(5.0, "Most minutes between checkpoints.", above=0)
    log_every: int = setting(20, "Steps between the points of the loss curves.", least=1)

    def __post_init__(self) -> None:
        if self.steps is None and self.minutes is None:
            raise UserError("Training needs a budget: set train.steps or train.minutes.")


@dataclass(frozen=True)
class ClusterConfig:
    workers: int | None = setting(
        None, "Training processes. By default one per GPU, or one without GPUs.", least=1
    )
    min_workers: int | None = setting(
        None, "Makes the run elastic: it goes on with as few workers as this.", least=1
    )
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "`auto` uses GPUs if there are any.")
    cpus_per_worker: int | None = setting(
        None, "Torch threads in a worker. By default, a fair share of a node.", least=1
    )
    cache_gb: float = setting(
        50.0, "Disk on each node for images from S3, or slow to decode. 0 keeps none.", least=0
    )
    max_failures: int = setting(
        3, "Restarts allowed after lost workers. A new checkpoint renews them.", least=0
    )

    def __post_init__(self) -> None:
        if self.min_workers and self.min_workers > (self.workers or 0):
            raise UserError(
                f"cluster.min_workers={self.min_workers} needs cluster.workers, the most to use, "
                "to be at least as many."
            )

    def with_at_most(self, workers: int) -> "ClusterConfig":
        most, least = (each and min(each, workers) for each in (self.workers, self.min_workers))
        return replace(self, workers=most, min_workers=least)


@dataclass(frozen=True)
class RunConfig:
    name: str | None = setting(None, "Reusing a name resumes that run. By default, a new one.")
    storage: str | None = setting(
        None, "Folder or `s3://` prefix for runs and shards. By default `RAYDEHAZE_HOME`."
    )
    register: str | None = setting(None, "Registry name of the result; null registers nothing.")
    experiment: str = setting("raydehaze", "The MLflow experiment.")

    def __post_init__(self) -> None:
        check_name("run.name", self.name)
        check_name("run.register", self.register)


@dataclass(frozen=True, kw_only=True)
class Config:
    network: str = setting("", "Which network to train.")
    data: DataConfig
    train: TrainConfig
    cluster: ClusterConfig
    run: RunConfig

    def __post_init__(self) -> None:
        if (self.cluster.workers or 1) > self.train.batch_size:
            raise UserError(
                f"train.batch_size={self.train.batch_size} is the batch of all workers together, "
                f"so it must be at least cluster.workers={self.cluster.workers}."
            )
