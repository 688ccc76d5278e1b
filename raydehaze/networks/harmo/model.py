"""The shippable whole: depth estimator, denoiser and sampler."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from raydehaze.diffusion.process import Process, alpha_bars, target_of
from raydehaze.diffusion.sampler import Noise, Sampler, sample, seeded_noise, timesteps
from raydehaze.inference.model import Model
from raydehaze.layers.replay import infer
from raydehaze.networks.depth.model import DepthEstimator, EstimatorArchitecture
from raydehaze.networks.harmo.denoiser import Denoiser, DenoiserArchitecture


@dataclass(frozen=True)
class HarmoArchitecture:
    denoiser: DenoiserArchitecture
    process: Process
    sampler: Sampler
    estimator: EstimatorArchitecture | None


def to_process(image: Tensor, hazy: Tensor, process: Process) -> Tensor:
    """An image in [0, 1] as the quantity that is diffused."""
    return 2 * (image - (hazy if process.residual else 0.5))


def from_process(values: Tensor, hazy: Tensor, process: Process) -> Tensor:
    return values / 2 + (hazy if process.residual else 0.5)


def as_prediction(
    clear: Tensor, hazy: Tensor, noisy: Tensor, alpha_bar: Tensor, process: Process
) -> Tensor:
    """What a denoiser would predict, if it took the clear image to be this."""
    clean = to_process(clear, hazy, process)
    noise = (noisy - alpha_bar.sqrt() * clean) / (1 - alpha_bar).sqrt()
    return target_of(process.prediction_type, clean, noise, alpha_bar)


class HarmoDehazeDiffusion(Model):
    schema = HarmoArchitecture

    def __init__(
        self,
        architecture: HarmoArchitecture,
        denoiser: Denoiser | None = None,
        estimator: DepthEstimator | None = None,
    ) -> None:
        """Parts that are not given are built with new weights."""
        super().__init__(architecture)
        self.size_multiple = architecture.denoiser.size_multiple
        self.default_steps = architecture.sampler.steps
        self.denoiser = denoiser or Denoiser(architecture.denoiser)
        if estimator is None and architecture.estimator:
            estimator = DepthEstimator(architecture.estimator)
        self.estimator = estimator
        self.noise: Callable[[int], Noise] = seeded_noise

    def check_steps(self, steps: int) -> None:
        timesteps(self.architecture.process, replace(self.architecture.sampler, steps=steps))

    def requirements(self) -> list[str]:
        return self.estimator.requirements() if self.estimator else []

    def predict(self, hazy: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        process, sampler = self.architecture.process, self.architecture.sampler
        condition = torch.cat([hazy, self.estimator.predict(hazy)], 1) if self.estimator else hazy

        def denoise(noisy: Tensor, step: int) -> Tensor:
            times = hazy.new_full(hazy.shape[:1], step / process.timesteps)
            output = infer(self.denoiser, noisy, condition, times)
            if self.architecture.denoiser.affine_stride:
                return as_prediction(output, hazy, noisy, alpha_bars(process)[step], process)
            return output

        def clip(values: Tensor) -> Tensor:
            return to_process(from_process(values, hazy, process).clamp(0, 1), hazy, process)

        chosen = sampler if steps is None else replace(sampler, steps=steps)
        clean = sample(
            denoise, process, chosen, to_process(hazy, hazy, process), clip, self.noise(seed)
        )
        return from_process(clean, hazy, process)
