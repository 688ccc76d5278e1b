import shutil
from dataclasses import replace
from importlib import resources
from pathlib import Path

import numpy as np
import torch

from raydehaze.config.weather import Weather
from raydehaze.data.feed import Feed
from raydehaze.data.mixture import Mixture
from raydehaze.imaging.files import decode, encode
from raydehaze.imaging.resize import resize
from raydehaze.imaging.scattering import Haze, add_haze
from raydehaze.networks.configs import load_config, recipe_for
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
PAIRS_ONLY = {"data.synthetic_share": 0, "data.clear_share": 0}
AS_IN_THE_PAPER = PAIRS_ONLY | {
    "model.contrast_path": False,
    "model.affine_stride": None,
    "train.optimiser": "adamw",
    "data.jitter": 0,
}
PLAIN_HAZE = {
    **{"density": (0.5, 1.3), "airlight": (0.75, 0.95), "tint": 0.04, "unevenness": 0.2},
    **dict.fromkeys(("distant", "dusk", "linear", "jpeg"), 0),
}
TINY_HARMO = TINY_RUN | {
    "model.width": 8,
    "model.groups": 2,
    "model.multipliers": [1, 2],
    "depth.size": 32,
    "sampler.steps": 2,
}


def photo(seed, height=48, width=64):
    """Smooth colour patches with a little grain."""
    random = np.random.default_rng(seed)
    patches = resize(random.integers(0, 240, (5, 6, 3), np.uint8), height, width)
    return patches + random.integers(0, 12, patches.shape, np.uint8)


def hazed(clear, seed=0, **weather):
    random = np.random.default_rng(seed)
    return add_haze(clear, Haze.draw(Weather(**PLAIN_HAZE | weather), random), random)


def real_photo(name):
    return decode(resources.files("skimage").joinpath("data", name).read_bytes(), name)


def random_batch():
    hazy = np.stack([photo(seed, 32, 32) for seed in range(4)])
    seeds = np.random.default_rng(0).integers(2**63, size=4)
    images = {"hazy": hazy, "clear": hazy // 2, "depth": hazy[..., :1]}
    return images | {"seed": seeds, "is_pair": np.array([True, False, True, True])}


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


def tiny_affine(encoder, overrides=None):
    return load_config("affine", TINY_RUN | {"model.encoder": str(encoder)} | (overrides or {}))


def plain_feed(dataset, data, seed=0, batch_size=4, **ranks):
    """Of pairs alone."""
    train = {"train.seed": seed, "train.batch_size": batch_size}
    config = replace(load_config("sgdn", train), data=data)
    return Feed(Mixture((dataset,)), ("hazy", "clear"), config, **ranks)


def seeded_recipe(config):
    """With random heads, because a network that changes nothing would pass too many tests."""
    torch.manual_seed(0)
    recipe = recipe_for(config)
    for head in getattr(recipe.network, "heads", []):
        head.reset_parameters()
    return recipe


def last_weights(run_folder):
    return Checkpoints(run_folder).restore().state["network"]


def as_vector(weights):
    return torch.cat([tensor.flatten() for tensor in weights.values()])


def own_settings(folder):
    """Of the preset `custom`, with a network and a loss in one file that lies in `folder`."""
    file = shutil.copy(Path(__file__).with_name("own_code.py"), folder / "mine.py")
    own = {"model.target": f"{file}:Net", "loss.extra.smooth.target": f"{file}:smooth"}
    return TINY_RUN | own | {"data.crop": 24, "train.optimiser": "muon", "train.batch_size": 4}
