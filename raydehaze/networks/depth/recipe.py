"""Teaches a depth estimator to give, from the hazy image, its teacher's labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from raydehaze.config.fields import setting
from raydehaze.config.schema import Config, DataConfig, TrainConfig
from raydehaze.config.weather import Weather
from raydehaze.imaging.depth import depth_error
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import resize
from raydehaze.imaging.tensors import quantise
from raydehaze.inference.dehazer import Dehazer
from raydehaze.inference.model import Model
from raydehaze.networks.depth.model import DepthEstimator, EstimatorArchitecture
from raydehaze.networks.recipe import Forward, Recipe

_FINE_TUNING_LR, _FROM_SCRATCH_LR = 1e-5, 2e-3


@dataclass(frozen=True)
class DepthStages:
    teacher: Literal["transformers", "maps", "pair"] = setting(
        "pair", "What labels the depth: `depth.model`, the dataset's maps, or the pair's own haze."
    )
    model: str = setting(
        "depth-anything/Depth-Anything-V2-Small-hf",
        "The `transformers` teacher, by name or folder. It is also the estimator's start.",
    )
    inverse: bool | None = setting(
        None, "The teacher's larger values are nearer. By default, true of relative-depth models."
    )
    teacher_size: int = setting(518, "The short side that the teacher sees.", least=32)
    size: int = setting(252, "The short side that the estimator sees.", least=32)
    steps: int = setting(5000, "The estimator's steps, and never more than `train.steps`.", least=1)
    time_share: float = setting(
        0.15, "The most that its training takes of `train.minutes`.", above=0, below=1
    )
    lr: float | None = setting(
        None, "Its learning rate. By default 1e-5 if pretrained, else 2e-3.", above=0
    )
    batch_size: int = setting(8, "Its samples in a step.", least=1)


@dataclass(frozen=True, kw_only=True)
class EstimatorConfig(Config):
    """Derived from a config's `depth` section, never written by hand."""

    model: EstimatorArchitecture


def estimator_config(
    config: Config, depth: DepthStages, teacher: DepthEstimator | None
) -> EstimatorConfig:
    """A pretrained teacher is fine-tuned; otherwise the built-in network is trained."""
    train = config.train
    model = (
        replace(teacher.architecture, size=depth.size)
        if teacher
        else EstimatorArchitecture(depth.size)
    )
    crop = max(1, depth.size * 7 // 8 // model.multiple) * model.multiple
    # A pretrained model reads much from which way is up, so it sees no flips.
    data = DataConfig(crop=crop, working_size=depth.size, zoom=1.15, flips=not teacher)
    # It also knows depth better than synthetic haze does, so only the built-in network sees that.
    synthetic = 0 if teacher else config.data.shares[0]
    if synthetic:
        data = replace(data, synthetic_share=synthetic, sky_share=config.data.sky_share)
    return EstimatorConfig(
        network="depth",
        model=model,
        data=data,
        haze=config.haze if synthetic else Weather(),
        train=TrainConfig(
            steps=min(depth.steps, train.steps or depth.steps),
            minutes=train.minutes and train.minutes * depth.time_share,
            batch_size=depth.batch_size,
            lr=depth.lr or (_FINE_TUNING_LR if teacher else _FROM_SCRATCH_LR),
            warmup=0.03,
            ema_decay=0.995,
            precision=train.precision,
        ),
        cluster=config.cluster.with_at_most(depth.batch_size),
        run=config.run,
    )


class DepthRecipe(Recipe):
    schema = EstimatorConfig
    columns = ("hazy", "depth")
    replays = False  # A published model may wait for the GPU anywhere.

    def __init__(self, config: EstimatorConfig, inputs: Mapping[str, Model]) -> None:
        super().__init__(config, inputs)
        self.network = DepthEstimator(config.model)
        # Published models carry weights that they never use, and DDP would wait for those.
        self.network(torch.rand(1, 3, config.data.crop, config.data.crop)).sum().backward()
        for parameter in self.network.parameters():
            parameter.requires_grad_(parameter.grad is not None)
        self.network.zero_grad()

    def losses(self, forward: Forward, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {"depth": depth_error(forward(batch["hazy"]), batch["depth"])}

    def assess(
        self, dehazer: Dehazer, images: Mapping[str, Pixels]
    ) -> tuple[dict[str, float], list[Pixels]]:
        estimate = dehazer.run(dehazer.shrink(images["hazy"]))
        error = depth_error(estimate, dehazer.shrink(images["depth"])).item()
        picture = resize(quantise(estimate), *images["hazy"].shape[:2])
        return {"error": error}, [images["hazy"], picture, images["depth"]]

    def improves(self, scores: Mapping[str, float], best: Mapping[str, float]) -> bool:
        return not best or scores["error"] < best["error"]
