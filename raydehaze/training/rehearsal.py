"""A few seeded steps of each network, by which one device can be compared with another."""

import numpy as np
import torch

from raydehaze.data.feed import Batch
from raydehaze.imaging.resize import resize
from raydehaze.networks.configs import load_config, recipe_for
from raydehaze.training.learner import Learner
from raydehaze.training.runtime import Runtime

TOLERANCE = 0.05  # Room for half precision, and for the noise that each device draws.
_SIDE, _BATCH, _STEPS = 128, 4, 5  # Enough for the GPU's own kernels, and for a recorded graph.
_PRESETS: dict[str, dict[str, object]] = {
    "sgdn-small": {"model.encoder_depths": [1, 1, 1, 1]},
    "harmo-small": {"model.depth": False},
    "affine": {"model.encoder": None},  # So that nothing is downloaded.
}


def rehearse(device: str, precision: str = "auto") -> dict[str, list[float]]:
    """Each network's loss, step by step. NaN for a step that was not finite."""
    curves, batch = {}, _batch()
    common = {"data.crop": _SIDE, "train.batch_size": _BATCH, "train.precision": precision}
    for preset, settings in _PRESETS.items():
        config = load_config(preset, settings | common | {"train.compile": False})
        torch.manual_seed(0)
        recipe = recipe_for(config)
        for weight in recipe.network.parameters():
            if not weight.any():  # A head of zeros would hide the layers before it.
                torch.nn.init.normal_(weight, std=0.02)
        learner = Learner(recipe, config.train, Runtime(device))
        steps = [learner.step(batch, step, 0.1).read() for step in range(_STEPS)]
        curves[config.network] = [each["loss/total"] if each else np.nan for each in steps]
    return curves


def difference(curve: list[float], expected: list[float]) -> float:
    """The largest, as a share. NaN if a step was not finite."""
    return float(np.abs(np.array(curve) / expected - 1).max())


def _batch() -> Batch:
    patches = np.random.default_rng(0).integers(0, 256, (_BATCH, 12, 12, 3), np.uint8)
    clear = np.stack([resize(each, _SIDE, _SIDE) for each in patches])
    kinds = {"seed": np.arange(_BATCH), "is_pair": np.ones(_BATCH, bool)}
    return {"hazy": clear // 2 + 110, "clear": clear, **kinds}
