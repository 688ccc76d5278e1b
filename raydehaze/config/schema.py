"""The sections that every training config has. Each recipe adds its own."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from raydehaze.config.fields import setting
from raydehaze.config.weather import Weather
from raydehaze.errors import UserError

Precision = Literal["auto", "fp32", "bf16", "fp16"]
_SHARES_WITH_PHOTOS = (0.4, 0.1)  # Synthetic, and clear.


def check_name(key: str, name: str | None) -> None:
    """Names become folders and parts of `models:/` URIs."""
    if name is not None and not re.fullmatch(r"\w[\w.-]{0,127}", name):
        raise UserError(f"{key} may hold only letters, digits, '_', '.' and '-', not {name!r}.")


@dataclass(frozen=True)
class DataConfig:
    uri: str | tuple[str, ...] | None = setting(
        None, "Image pairs or prepared shards: a folder or `s3://` prefix, or a list of them."
    )
    weights: tuple[float, ...] | None = setting(
        None, "How often each of those is drawn. By default, by its number of pairs.", above=0
    )
    photos: str | None = setting(None, "Clear photos, hazed on the fly: a folder or prefix.")
    synthetic_share: float | None = setting(
        None, "Share of samples under synthetic haze. By default 0.4 with photos.", least=0, most=1
    )
    clear_share: float | None = setting(
        None, "Share that is clear, and must stay so. By default 0.1 with photos.", least=0, below=1
    )
    sky_share: float = setting(
        0.55, "Share of those two kinds that gets a generated sky.", least=0, most=1
    )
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

    def __post_init__(self) -> None:
        synthetic, clear = self.shares
        if self.weights and len(self.weights) != len(self.uris):
            raise UserError(
                f"data.weights has {len(self.weights)} value(s), and data.uri names "
                f"{len(self.uris)} source(s). Give one weight for each."
            )
        if self.uris and synthetic + clear >= 1:
            raise UserError(
                f"data.synthetic_share={synthetic} and data.clear_share={clear} leave no samples "
                "for the pairs of data.uri. Together they must be below 1."
            )
        if self.photos and not (synthetic or (clear and self.uris)):
            raise UserError("data.photos would not be hazed. Set data.synthetic_share above 0.")

    @property
    def uris(self) -> tuple[str, ...]:
        return (self.uri,) if isinstance(self.uri, str) else self.uri or ()

    @property
    def shares(self) -> tuple[float, float]:
        """Of synthetic and of clear samples. Pairs are the rest."""
        synthetic, clear = _SHARES_WITH_PHOTOS if self.photos else (0, 0)
        return (
            synthetic if self.synthetic_share is None else self.synthetic_share,
            clear if self.clear_share is None else self.clear_share,
        )

    def check_crop(self, multiple: int) -> None:
        if self.crop % multiple:
            raise UserError(f"data.crop must be a multiple of {multiple}, not {self.crop}.")


@dataclass(frozen=True)
class TrainConfig:
    steps: int | None = setting(None, "Optimiser steps.", least=1)
    minutes: float | None = setting(
        None, "A time budget in place of steps. Given both, the first to end wins.", above=0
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
    precision: Precision = setting("auto", "`auto` is bf16 where that is native, and fp16 on a T4.")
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
        None, "Folder or object store prefix for runs and shards. By default `RAYDEHAZE_HOME`."
    )
    register: str | None = setting(None, "Registry name of the result; null registers nothing.")
    experiment: str = setting("raydehaze", "The MLflow experiment.")

    def __post_init__(self) -> None:
        check_name("run.name", self.name)
        check_name("run.register", self.register)


@dataclass(frozen=True, kw_only=True)
class Config:
    shared_by_trials: ClassVar[tuple[str, ...]] = ()  # A network's keys that no search can vary.

    network: str = setting("", "Which network to train.")
    data: DataConfig
    haze: Weather
    train: TrainConfig
    cluster: ClusterConfig
    run: RunConfig

    def __post_init__(self) -> None:
        synthetic, clear = self.data.shares
        has_idle_skies = not (synthetic or clear) and self.data.sky_share != DataConfig.sky_share
        if has_idle_skies or (not synthetic and self.haze != Weather()):
            raise UserError(
                "haze.* and data.sky_share shape synthetic samples, and this config has none. "
                "Give data.photos, or set data.synthetic_share above 0."
            )
        if (self.cluster.workers or 1) > self.train.batch_size:
            raise UserError(
                f"train.batch_size={self.train.batch_size} is the batch of all workers together, "
                f"so it must be at least cluster.workers={self.cluster.workers}."
            )
