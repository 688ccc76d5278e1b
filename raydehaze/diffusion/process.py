"""The forward process: x_t = signal(t) * x_0 + noise_level(t) * noise, and what is predicted."""

import functools
import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from raydehaze.config.fields import setting
from raydehaze.errors import UserError

PredictionType = Literal["epsilon", "v_prediction", "sample"]


@dataclass(frozen=True)
class Process:
    timesteps: int = setting(1000, "Steps of the forward process.", least=2, most=100_000)
    schedule: Literal["linear", "cosine", "sigmoid"] = setting("linear", "How the noise grows.")
    beta_start: float = setting(1e-4, "First beta (linear, sigmoid).", above=0, below=1)
    beta_end: float = setting(0.02, "Last beta (linear, sigmoid).", above=0, below=1)
    cosine_start: float = setting(0.0, "Where on its curve the cosine begins.", least=0, below=1)
    cosine_end: float = setting(1.0, "Where on its curve the cosine ends.", above=0, most=1)
    zero_terminal_snr: bool = setting(False, "Rescale so that the last step is pure noise.")
    prediction_type: PredictionType = setting("epsilon", "The noise, v, or the clean image.")
    residual: bool = setting(
        False, "Diffuse `clear - hazy`, so the process ends at the noised hazy image."
    )

    def __post_init__(self) -> None:
        if self.beta_start > self.beta_end:
            raise UserError("diffusion.beta_start must not be above diffusion.beta_end.")
        if self.cosine_start >= self.cosine_end:
            raise UserError("diffusion.cosine_start must be below diffusion.cosine_end.")
        if self.prediction_type == "epsilon" and alpha_bars(self)[-1] == 0:
            raise UserError(
                "diffusion.prediction_type=epsilon cannot work with zero terminal SNR: at the last "
                "step the noise says nothing about the image. Use v_prediction or sample, or turn "
                "off diffusion.zero_terminal_snr (or lower diffusion.beta_end)."
            )


def betas(process: Process) -> Tensor:
    count = process.timesteps
    if process.schedule == "cosine":  # Nichol and Dhariwal 2021, Eq. 17.
        ends = process.cosine_start, process.cosine_end
        times = torch.linspace(*ends, count + 1, dtype=torch.double)
        curve = torch.cos((times + 0.008) / 1.008 * math.pi / 2) ** 2
        return (1 - curve[1:] / curve[:-1]).clamp_max(0.999)
    ramp = torch.linspace(0, 1, count, dtype=torch.double)
    if process.schedule == "sigmoid":
        ramp = torch.sigmoid(12 * ramp - 6)
    return process.beta_start + (process.beta_end - process.beta_start) * ramp


@functools.lru_cache(16)
def alpha_bars(process: Process) -> Tensor:
    """The share of each step's variance that is signal."""
    signal = (1 - betas(process)).cumprod(0).sqrt()
    if process.zero_terminal_snr:  # Lin et al. 2024, Algorithm 1.
        signal = (signal - signal[-1]) * signal[0] / (signal[0] - signal[-1])
    return signal.square().float()


def add_noise(clean: Tensor, noise: Tensor, alpha_bar: Tensor) -> Tensor:
    return alpha_bar.sqrt() * clean + (1 - alpha_bar).sqrt() * noise


def target_of(kind: PredictionType, clean: Tensor, noise: Tensor, alpha_bar: Tensor) -> Tensor:
    if kind == "v_prediction":
        return add_noise(noise, -clean, alpha_bar)
    return noise if kind == "epsilon" else clean


def clean_from(
    kind: PredictionType, prediction: Tensor, noisy: Tensor, alpha_bar: Tensor
) -> Tensor:
    if kind == "v_prediction":
        return add_noise(noisy, -prediction, alpha_bar)
    if kind == "epsilon":
        return (noisy - (1 - alpha_bar).sqrt() * prediction) / alpha_bar.sqrt()
    return prediction


def min_snr_weight(kind: PredictionType, alpha_bar: Tensor, gamma: float) -> Tensor:
    """The weight of the target's squared error (Hang et al. 2023)."""
    snr = alpha_bar / (1 - alpha_bar)
    if kind == "epsilon":
        return (gamma / snr).clamp_max(1)
    return snr.clamp_max(gamma) / (snr + 1 if kind == "v_prediction" else 1)
