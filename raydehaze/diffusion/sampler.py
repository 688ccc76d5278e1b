"""DDIM (Song et al. 2021), as a function of a denoiser."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from raydehaze.config.fields import setting
from raydehaze.diffusion.process import Process, add_noise, alpha_bars, clean_from
from raydehaze.errors import UserError

Noise = Callable[[Tensor], Tensor]  # Gives fresh noise in the shape of its argument.


@dataclass(frozen=True)
class Sampler:
    steps: int = setting(25, "Network passes for one image.", least=1)
    timestep_spacing: Literal["trailing", "leading", "linspace"] = setting(
        "trailing", "Which steps are visited."
    )
    eta: float = setting(0.0, "Fresh noise at each step: 0 is none, 1 is DDPM.", least=0, most=1)
    start: Literal["noise", "hazy"] = setting("noise", "Pure noise, or the noised hazy image.")
    strength: float = setting(
        1.0, "The share of the schedule that a start from `hazy` runs.", above=0, most=1
    )


def timesteps(process: Process, sampler: Sampler) -> list[int]:
    """The steps to visit, from the noisiest down."""
    span = round(process.timesteps * (sampler.strength if sampler.start == "hazy" else 1))
    if not 1 <= (count := sampler.steps) <= span:
        raise UserError(f"The sampler's steps must be from 1 to {span}, not {count}.")
    index = np.arange(count)
    if sampler.timestep_spacing == "leading":
        return (index[::-1] * (span // count)).tolist()
    if sampler.timestep_spacing == "linspace":
        return np.linspace(span - 1, 0, count).round().astype(int).tolist()
    return ((span - index * span / count).round().astype(int) - 1).tolist()


def ddim_step(
    noisy: Tensor, clean: Tensor, now: Tensor, then: Tensor, eta: float, fresh: Callable[[], Tensor]
) -> Tensor:
    """Eq. 12 and 16: from the level `now` to the less noisy `then`, both as alpha bars."""
    noise = (noisy - now.sqrt() * clean) / (1 - now).sqrt()
    variance = eta**2 * (1 - then) / (1 - now) * (1 - now / then.clamp_min(1e-30))
    moved = then.sqrt() * clean + (1 - then - variance).clamp_min(0).sqrt() * noise
    return moved + variance.sqrt() * fresh() if eta else moved


def seeded_noise(seed: int) -> Noise:
    """Drawn on the CPU and shared by the batch, so an image's result depends on neither its
    neighbours nor the device."""
    generator = torch.Generator().manual_seed(seed)
    return lambda like: torch.randn(like.shape[1:], generator=generator).to(like).expand_as(like)


def sample(
    denoise: Callable[[Tensor, int], Tensor],
    process: Process,
    sampler: Sampler,
    hazy: Tensor,
    clip: Callable[[Tensor], Tensor],
    noise: Noise,
) -> Tensor:
    """The clean image, in the space that the process runs in, as `hazy` is."""
    fresh = functools.partial(noise, hazy)
    levels, visits = alpha_bars(process), timesteps(process, sampler)
    noisy = add_noise(hazy, fresh(), levels[visits[0]]) if sampler.start == "hazy" else fresh()
    for step, following in zip(visits, [*visits[1:], None], strict=True):
        prediction = denoise(noisy, step).to(noisy.dtype)
        clean = clip(clean_from(process.prediction_type, prediction, noisy, levels[step]))
        if following is not None:
            noisy = ddim_step(noisy, clean, levels[step], levels[following], sampler.eta, fresh)
    return clean
