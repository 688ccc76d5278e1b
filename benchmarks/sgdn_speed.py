"""Paper-size SGDN against a peer at 256x256: one image, and one training step.

The peer is `module:callable`, which returns a network that maps Nx3xHxW to its estimates at
scales 1, 1/2 and 1/4. It runs as written, in fp32, with the same loss and optimiser.
"""

import argparse
import pkgutil
import sys
from functools import partial

import numpy as np
import torch
from timing import Work, race, verdict

from raydehaze.imaging.tensors import to_tensor
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.recipes import load_config
from raydehaze.recipes.supervised import SupervisedRecipe
from raydehaze.training.learner import Learner
from raydehaze.training.runtime import Runtime, keep_freed_memory

BATCH = 2  # What one of the paper's two GPUs takes.
CONFIG = load_config("sgdn", {"train.batch_size": BATCH})
COMPUTE = Compute.choose()
HAZY, CLEAR = np.random.default_rng(0).integers(0, 256, (2, BATCH, 256, 256, 3), np.uint8)


def our_inference() -> Work:
    return partial(Dehazer(SupervisedRecipe(CONFIG, {}).network, None, COMPUTE), HAZY[0])


def our_step() -> Work:
    keep_freed_memory()  # As a training worker does.
    learner = Learner(SupervisedRecipe(CONFIG, {}), CONFIG.train, Runtime(COMPUTE.device))
    return partial(learner.step, {"hazy": HAZY, "clear": CLEAR, "seed": np.arange(BATCH)}, 0, 0.0)


def peer_inference(peer: str) -> Work:
    network = pkgutil.resolve_name(peer)().to(COMPUTE.device).eval()
    return partial(torch.inference_mode()(network), to_tensor(HAZY[0], COMPUTE.device).contiguous())


def peer_step(peer: str) -> Work:
    network = pkgutil.resolve_name(peer)().to(COMPUTE.device)
    optimiser = torch.optim.AdamW(network.parameters(), CONFIG.train.lr, weight_decay=0)
    recipe = SupervisedRecipe(CONFIG, {})
    hazy, clear = (to_tensor(images, COMPUTE.device).contiguous() for images in (HAZY, CLEAR))

    def step() -> None:
        optimiser.zero_grad()
        sum(recipe.losses(network, {"hazy": hazy, "clear": clear}).values()).backward()
        optimiser.step()

    return step


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, metavar="MODULE:CALLABLE")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print(f"{COMPUTE}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    met = []
    for label, ours, theirs, repeats, target in [
        ("Inference", our_inference, peer_inference, 5, 4),
        ("Training step", our_step, peer_step, 2, 2.5),
    ]:
        times = race({"ours": ours, "peer": partial(theirs, options.peer)}, options.rounds, repeats)
        label += f" ({times['ours']:.2f} s against {times['peer']:.2f} s)"
        met.append(verdict(label, times["peer"] / times["ours"], target, "x"))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
