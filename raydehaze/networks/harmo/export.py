"""Puts the sampler's noise into the graph, because ONNX has no seeded generator like torch's."""

import torch
from torch import Tensor

from raydehaze.diffusion.sampler import Noise, seeded_noise
from raydehaze.networks.harmo.model import HarmoDehazeDiffusion


def store_noise(model: HarmoDehazeDiffusion, pixels: int, steps: int | None, seed: int) -> None:
    sampler = model.architecture.sampler
    draws = (steps or sampler.steps) if sampler.eta else 1
    # Torch's noise of any shape is the start of one sequence, so the graph can hold that.
    stored = seeded_noise(seed)(torch.empty(1, 3 * pixels * draws))[0].half()

    def noise(seed: int) -> Noise:
        drawn = 0

        def fresh(like: Tensor) -> Tensor:
            nonlocal drawn
            count = like.shape[1] * like.shape[2] * like.shape[3]
            places, drawn = (torch.arange(count) + drawn) % len(stored), drawn + count
            return stored[places].float().view_as(like)

        return fresh

    model.noise = noise
