"""Paper-size SGDN against a peer: one image at three sizes, and one training step.

The peer is `module:callable`, which returns a network that maps Nx3xHxW to its estimates at
scales 1, 1/2 and 1/4. It runs as written, in fp32, with the same loss and optimiser. Without one,
the baseline is our own network in plain fp32 eager mode, and there are no targets.
"""

import argparse
import contextlib
import pkgutil
import sys
from functools import partial

import numpy as np
import torch
from rows import at_least, at_most, figure
from timing import Work, race

from raydehaze.imaging.files import Pixels
from raydehaze.imaging.tensors import pad_to_multiple, to_tensor
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.inference.memory import reusing_freed_memory
from raydehaze.networks.configs import load_config
from raydehaze.networks.sgdn.model import Sgdn
from raydehaze.networks.sgdn.recipe import SgdnRecipe
from raydehaze.training.learner import Learner
from raydehaze.training.runtime import Runtime

COMPUTE = Compute.choose()
SIZES = ((256, 256), (620, 460), (413, 309))
PEER_MULTIPLE = 8
_AS_IN_THE_LOOP = contextlib.ExitStack()  # Never closed: the process ends with its measurement.


def noise(*shape: int) -> Pixels:
    return np.random.default_rng(shape).integers(0, 256, (*shape, 3), np.uint8)


def random_batch(size: int, side: int = 256) -> dict[str, np.ndarray]:
    hazy, clear = noise(2, size, side, side)
    return {"hazy": hazy, "clear": clear, "seed": np.arange(size), "is_pair": np.ones(size, bool)}


def our_inference(width: int, height: int) -> Work:
    return partial(Dehazer(Sgdn(load_config("sgdn").model), None, COMPUTE), noise(height, width))


def our_step(batch: int, preset: str = "sgdn") -> Work:
    config = load_config(preset, {"train.batch_size": batch})
    learner = Learner(SgdnRecipe(config, {}), config.train, Runtime(COMPUTE.device))
    _AS_IN_THE_LOOP.enter_context(reusing_freed_memory())
    return partial(learner.step, random_batch(batch, config.data.crop), 0, 0.1)


def _peer_network(peer: str | None) -> torch.nn.Module:
    network = pkgutil.resolve_name(peer)() if peer else Sgdn(load_config("sgdn").model)
    return network.to(COMPUTE.device)


def peer_inference(peer: str | None, width: int, height: int) -> Work:
    hazy = pad_to_multiple(to_tensor(noise(height, width), COMPUTE.device), PEER_MULTIPLE)
    return partial(torch.inference_mode()(_peer_network(peer).eval()), hazy.contiguous())


def peer_step(peer: str | None, batch: int) -> Work:
    config, network, pixels = load_config("sgdn"), _peer_network(peer), random_batch(batch)
    optimiser = torch.optim.AdamW(network.parameters(), config.train.lr, weight_decay=0)
    recipe = SgdnRecipe(config, {})
    torch.backends.cudnn.benchmark = True
    images = {k: to_tensor(pixels[k], COMPUTE.device).contiguous() for k in ("hazy", "clear")}

    def step() -> None:
        optimiser.zero_grad()
        sum(recipe.losses(network, images).values()).backward()
        optimiser.step()

    return step


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="MODULE:CALLABLE")
    parser.add_argument("--rounds", type=int, default=1)
    options, met = parser.parse_args(), []
    peer = options.peer
    contests = [
        (f"{w}x{h}", partial(our_inference, w, h), partial(peer_inference, peer, w, h), 3, 6)
        for w, h in SIZES
    ]
    contests += [("training step", partial(our_step, 2), partial(peer_step, peer, 2), 2, 4)]
    for work, make_ours, make_theirs, repeats, target in contests:
        contenders = {"ours": make_ours, "theirs": make_theirs}
        ours, theirs = race(contenders, options.rounds, repeats).values()
        label = f"`sgdn`, {work}: {ours.seconds:.2f} s against {theirs.seconds:.2f}"
        if peer:
            met.append(at_least(label, theirs.seconds / ours.seconds, target, "x"))
        else:
            figure(f"{label} in plain fp32", theirs.seconds / ours.seconds, "x")
    label = f"That step's memory: {ours.gigabytes:.1f} GB against {theirs.gigabytes:.1f}"
    share = 100 * ours.gigabytes / theirs.gigabytes
    if not peer:
        figure(label, share, "%")
    return all([*met, not peer or at_most(label, share, 40, "%")])


if __name__ == "__main__":
    sys.exit(not main())
