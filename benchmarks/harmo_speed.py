"""Paper-size Harmo at 256x256, against the same network in plain fp32 eager mode at 25 steps.

Every route includes a depth estimator of Depth Anything V2 Small's architecture. Speed does not
depend on the weights, so they are random and nothing is downloaded.
"""

import argparse
import json
import sys
from functools import partial

import numpy as np
import torch
import transformers
from rows import at_least
from timing import Work, race

from raydehaze.imaging.tensors import to_tensor
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.inference.model import Model
from raydehaze.networks.configs import load_config
from raydehaze.networks.depth.model import DepthEstimator, EstimatorArchitecture
from raydehaze.networks.harmo.recipe import HarmoRecipe

COMPUTE = Compute.choose()
HAZY = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)


def build(preset: str) -> Model:
    config = load_config(preset)
    small = json.dumps(transformers.DepthAnythingConfig().to_dict())  # Its default size.
    estimator = DepthEstimator(EstimatorArchitecture(config.depth.size, 14, small))
    recipe = HarmoRecipe(config, {"estimator": estimator})
    return recipe.assemble(recipe.network)


def default_path(preset: str) -> Work:
    return partial(Dehazer(build(preset), None, COMPUTE), HAZY)


def plain() -> Work:
    model = build("harmo").to(COMPUTE.device).eval()
    return partial(
        torch.inference_mode()(model.predict), to_tensor(HAZY, COMPUTE.device).contiguous()
    )


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    targets = {"harmo": 2, "harmo-fast": 20}
    contenders = {"plain": plain} | {preset: partial(default_path, preset) for preset in targets}
    usage = race(contenders, parser.parse_args().rounds, repeats=1)
    slow, met = usage["plain"].seconds, []
    for preset, target in targets.items():
        label = f"`{preset}`, 256x256: {usage[preset].seconds:.2f} s against {slow:.2f}"
        met.append(at_least(label, slow / usage[preset].seconds, target, "x"))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
