"""HarmoDehazeDiffusion's training: Eq. 2-3, with optional losses on the implied clear image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from raydehaze.config.fields import setting
from raydehaze.config.schema import Config
from raydehaze.diffusion.process import (
    Process,
    add_noise,
    alpha_bars,
    clean_from,
    min_snr_weight,
    target_of,
)
from raydehaze.diffusion.sampler import Sampler, timesteps
from raydehaze.errors import UserError
from raydehaze.imaging.tensors import to_device
from raydehaze.inference.model import Model
from raydehaze.networks.depth.model import DepthEstimator, EstimatorArchitecture
from raydehaze.networks.depth.recipe import DepthStages
from raydehaze.networks.harmo.denoiser import Denoiser, DenoiserArchitecture
from raydehaze.networks.harmo.model import (
    HarmoArchitecture,
    HarmoDehazeDiffusion,
    as_prediction,
    from_process,
    to_process,
)
from raydehaze.networks.harmo.modules import ResidualBlock, SpatialFusion
from raydehaze.networks.losses import ImageLoss
from raydehaze.networks.recipe import Forward, Recipe


@dataclass(frozen=True)
class DiffusionLoss(ImageLoss):
    denoising: float = setting(1.0, "Weight of the prediction's squared error.", least=0)
    min_snr_gamma: float | None = setting(None, "Weigh that error by min-SNR; 5 is usual.", above=0)
    noisiest_share: float = setting(
        0.0, "Share of samples at the noisiest step, where only the haze tells.", least=0, most=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.denoising or self.is_on):
            raise UserError("There is no loss: set loss.denoising or an image term above 0.")


@dataclass(frozen=True, kw_only=True)
class HarmoConfig(Config):
    shared_by_trials = ("depth",)

    model: DenoiserArchitecture
    diffusion: Process
    sampler: Sampler
    loss: DiffusionLoss
    depth: DepthStages

    def __post_init__(self) -> None:
        super().__post_init__()
        self.data.check_crop(self.model.size_multiple)
        if timesteps(self.diffusion, self.sampler)[0] == 0:
            raise UserError(
                "This sampler would visit only the least noisy step and remove no haze. Use "
                "sampler.timestep_spacing=trailing, or raise sampler.steps or sampler.strength."
            )


class HarmoRecipe(Recipe):
    schema = HarmoConfig
    repeated_blocks = (ResidualBlock, SpatialFusion)
    config: HarmoConfig

    def __init__(self, config: HarmoConfig, inputs: Mapping[str, Model]) -> None:
        super().__init__(config, inputs)
        self.network = Denoiser(config.model)
        self.alpha_bars = alpha_bars(config.diffusion).numpy()
        self.estimator = inputs.get("estimator") if config.model.depth else None
        if config.model.depth:
            self.columns = (*self.columns, "depth")

    def prepare(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        hazy, clear = batch["hazy"], batch["clear"]
        steps, noise = self._draw(batch["seed"], clear)
        condition = torch.cat([hazy, self._depth(batch)], 1) if self.config.model.depth else hazy
        return {
            "condition": condition,
            "clear": clear,
            "noise": noise,
            "times": to_device(steps.astype(np.float32) / len(self.alpha_bars), clear.device),
            "alpha_bar": to_device(self.alpha_bars[steps], clear.device).view(-1, 1, 1, 1),
        }

    def losses(self, forward: Forward, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        process, loss = self.config.diffusion, self.config.loss
        hazy, clear, kind = batch["condition"][:, :3], batch["clear"], process.prediction_type
        noise, alpha_bar = batch["noise"], batch["alpha_bar"]
        clean = to_process(clear, hazy, process)
        noisy = add_noise(clean, noise, alpha_bar)
        prediction = forward(noisy, batch["condition"], batch["times"])
        if self.config.model.affine_stride:
            prediction = as_prediction(prediction, hazy, noisy, alpha_bar, process)

        terms = {}
        if loss.denoising:
            error = (prediction - target_of(kind, clean, noise, alpha_bar)).square()
            if loss.min_snr_gamma:
                error = error * min_snr_weight(kind, alpha_bar, loss.min_snr_gamma)
            terms["denoising"] = loss.denoising * error.mean()
        if loss.is_on:
            estimate = from_process(clean_from(kind, prediction, noisy, alpha_bar), hazy, process)
            if kind == "epsilon":  # Undo the division that blows up its errors at high noise.
                estimate = torch.lerp(clear, estimate, alpha_bar.sqrt())
            terms |= loss.terms(estimate, clear) | self.extra_terms(estimate, clear)
        return terms

    @torch.no_grad()
    def _depth(self, batch: Mapping[str, Any]) -> Tensor:
        """A pair has its stored estimate. A sample that was made just now gets one here."""
        depth: Tensor = batch["depth"]
        if not self.estimator or batch["is_pair"].all():
            return depth
        made = to_device(np.flatnonzero(~batch["is_pair"]), depth.device)
        estimates = self.estimator.to(depth.device).predict(batch["hazy"][made])
        return depth.index_copy(0, made, estimates)

    def _draw(self, seeds: NDArray[np.int64], like: Tensor) -> tuple[NDArray[np.int64], Tensor]:
        """Each sample's step and noise come from its own seed, whichever rank it falls to."""
        noise = torch.empty_like(like)
        for sample, seed in zip(noise, seeds.tolist(), strict=True):
            generator = torch.Generator(like.device).manual_seed(seed)
            sample.copy_(torch.randn(sample.shape, generator=generator, device=like.device))
        is_noisiest = seeds % 2**16 < self.config.loss.noisiest_share * 2**16
        last = len(self.alpha_bars) - 1
        return np.where(is_noisiest, last, (seeds >> 32) % (last + 1)), noise

    def assemble(self, network: Denoiser) -> Model:
        config, estimator = self.config, self.estimator
        if config.model.depth and estimator is None:  # To be measured, before any depth stage.
            estimator = DepthEstimator(EstimatorArchitecture(config.depth.size))
        assert estimator is None or isinstance(estimator, DepthEstimator)
        architecture = HarmoArchitecture(
            config.model,
            config.diffusion,
            config.sampler,
            estimator.architecture if estimator else None,
        )
        return HarmoDehazeDiffusion(architecture, network, estimator)

    def start_from(self, model: nn.Module) -> None:
        super().start_from(model.get_submodule("denoiser"))
