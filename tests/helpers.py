from importlib import resources

import numpy as np
import torch

from raydehaze.imaging.files import decode, encode
from raydehaze.imaging.resize import resize
from raydehaze.imaging.scattering import Haze, Weather, add_haze
from raydehaze.recipes import RECIPES, load_config
from raydehaze.training.checkpoints import Checkpoints

SIZES = [(48, 64), (70, 45), (24, 40)]
TINY_RUN = {
    "data.crop": 32,
    "data.working_size": None,
    "train.steps": 4,
    "train.precision": "fp32",
    "run.register": None,
}
TINY_SGDN = TINY_RUN | {
    "model.width": 8,
    "model.encoder_depths": [1, 0, 0, 1],
    "model.decoder_depths": [0, 1, 0, 0],
}
AS_IN_THE_PAPER = {"model.contrast_path": False, "train.optimiser": "adamw", "data.jitter": 0}
TINY_HARMO = TINY_RUN | {
    "model.width": 8,
    "model.groups": 2,
    "model.multipliers": [1, 2],
    "depth.size": 32,
}


def photo(seed, height=48, width=64):
    """Smooth colour patches with a little grain."""
    random = np.random.default_rng(seed)
    patches = resize(random.integers(0, 240, (5, 6, 3), np.uint8), height, width)
    return patches + random.integers(0, 12, patches.shape, np.uint8)


def hazed(clear, seed=0, **weather):
    random = np.random.default_rng(seed)
    return add_haze(clear, Haze.draw(Weather(**weather), random), random)


def real_photo(name):
    return decode(resources.files("skimage").joinpath("data", name).read_bytes(), name)


def random_batch():
    hazy = np.stack([photo(seed, 32, 32) for seed in range(4)])
    seeds = np.random.default_rng(0).integers(2**63, size=4)
    return {"hazy": hazy, "clear": hazy // 2, "depth": hazy[..., :1], "seed": seeds}


def write_image(location, pixels):
    location.write(encode(pixels, location.name))


def write_pairs(root, scenes, variants=1, first=0):
    for scene in range(first, first + scenes):
        clear = photo(scene, *SIZES[scene % len(SIZES)])
        write_image(root / f"clear/{scene}.png", clear)
        for variant in range(variants):
            write_image(root / f"hazy/{scene}_{variant}.png", hazed(clear, [scene, variant]))
    return root


def tiny_config(overrides=None):
    return load_config("sgdn-small", TINY_SGDN | (overrides or {}))


def tiny_harmo(overrides=None):
    return load_config("harmo-small", TINY_HARMO | (overrides or {}))


def seeded_recipe(config):
    """With random heads, because a network that changes nothing would pass too many tests."""
    torch.manual_seed(0)
    recipe = RECIPES[config.network](config, {})
    for head in getattr(recipe.network, "heads", []):
        head.reset_parameters()
    return recipe


def last_weights(run_folder):
    return Checkpoints(run_folder).restore().state["network"]


def as_vector(weights):
    return torch.cat([tensor.flatten() for tensor in weights.values()])
