"""Each network against its peer, or against itself in plain fp32 eager mode.

Speed does not depend on the weights, so they are random and nothing is downloaded.
"""

import contextlib
import json
import pkgutil
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import transformers

import raydehaze
from benchmarks.inputs import Options, noise, read_pairs
from benchmarks.measuring import Work, at_least, at_most, figure, race
from raydehaze.evaluation.metrics import psnr
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.tensors import pad_to_multiple, to_tensor
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.inference.memory import reusing_freed_memory
from raydehaze.inference.model import Model
from raydehaze.networks.affine.model import Affine, AffineArchitecture
from raydehaze.networks.affine.pretrained import variant_of
from raydehaze.networks.configs import load_config
from raydehaze.networks.depth.model import DepthEstimator, EstimatorArchitecture
from raydehaze.networks.harmo.recipe import HarmoRecipe
from raydehaze.networks.sgdn.model import Sgdn
from raydehaze.networks.sgdn.recipe import SgdnRecipe
from raydehaze.training.learner import Learner
from raydehaze.training.runtime import Runtime

COMPUTE = Compute.choose()
SIZES = ((256, 256), (620, 460), (413, 309))
PEER_MULTIPLE = 8
_AS_IN_THE_LOOP = contextlib.ExitStack()  # Never closed: the process ends with its measurement.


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
    """It maps Nx3xHxW to its estimates at scales 1, 1/2 and 1/4."""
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


def sgdn(options: Options) -> None:
    """With no peer, the baseline is our own network in plain fp32, and there are no targets."""
    peer = options.sgdn
    contests = [
        (f"{w}x{h}", partial(our_inference, w, h), partial(peer_inference, peer, w, h), 2, 8)
        for w, h in SIZES
    ]
    contests += [("training step", partial(our_step, 2), partial(peer_step, peer, 2), 1, 4)]
    for work, make_ours, make_theirs, repeats, target in contests:
        ours, theirs = race({"ours": make_ours, "theirs": make_theirs}, 1, repeats).values()
        label = f"`sgdn`, {work}: {ours.seconds:.2f} s against {theirs.seconds:.2f}"
        if peer:
            at_least(label, theirs.seconds / ours.seconds, target, "x")
        else:
            figure(f"{label} in plain fp32", theirs.seconds / ours.seconds, "x")
    label = f"That step's memory: {ours.gigabytes:.1f} GB against {theirs.gigabytes:.1f}"
    share = 100 * ours.gigabytes / theirs.gigabytes
    at_most(label, share, 40, "%") if peer else figure(label, share, "%")


def _harmo(preset: str) -> Model:
    config = load_config(preset)
    small = json.dumps(transformers.DepthAnythingConfig().to_dict())  # Depth Anything V2 Small.
    estimator = DepthEstimator(EstimatorArchitecture(config.depth.size, 14, small))
    recipe = HarmoRecipe(config, {"estimator": estimator})
    return recipe.assemble(recipe.network)


def our_harmo(preset: str) -> Work:
    return partial(Dehazer(_harmo(preset), None, COMPUTE), noise(256, 256))


def plain_harmo() -> Work:
    model = _harmo("harmo").to(COMPUTE.device).eval()
    return partial(
        torch.inference_mode()(model.predict),
        to_tensor(noise(256, 256), COMPUTE.device).contiguous(),
    )


def harmo(options: Options) -> None:
    targets = {"harmo": 2, "harmo-fast": 50}
    usage = race({"plain": plain_harmo} | {p: partial(our_harmo, p) for p in targets}, 1, 1)
    slow = usage["plain"].seconds
    for preset, target in targets.items():
        label = f"`{preset}`, 256x256: {usage[preset].seconds:.2f} s against {slow:.2f}"
        at_least(label, slow / usage[preset].seconds, target, "x")


def _on_a_photo(make: Callable[[], Callable[[Pixels], object]]) -> Work:
    return partial(make(), noise(600, 800))


def _affine() -> Dehazer:
    config = load_config("affine")
    model = Affine(AffineArchitecture(variant_of(config.model.encoder), config.model.width))
    return Dehazer(model, config.data.working_size, COMPUTE)


def affine(options: Options) -> None:
    ours = {"affine": _affine, "starter": raydehaze.load}
    usage = race({name: partial(_on_a_photo, make) for name, make in ours.items()}, 2, 10)
    if options.gcanet:
        peer = partial(_on_a_photo, pkgutil.resolve_name(options.gcanet))
        slow = race({"peer": peer}, 1, 3)["peer"].seconds
    for name, each in usage.items():
        label = f"`{name}`, 800x600: {1000 * each.seconds:.0f} ms"
        if options.gcanet:
            at_least(f"{label} against GCANet's {1000 * slow:.0f}", slow / each.seconds, 30, "x")
        else:
            figure(label, 1 / each.seconds, " a second")


def fidelity(options: Options) -> None:
    """How close a trained model's default precision is to fp32."""
    fast, exact = (raydehaze.load(options.model, precision=each) for each in ("auto", "fp32"))
    scores = [psnr(fast(pair["hazy"]), exact(pair["hazy"])) for pair in read_pairs(options.test)]
    label = f"{fast.compute} against fp32, the worst of {len(scores)} images"
    at_least(f"{label} (mean {statistics.mean(scores):.1f})", min(scores), 50, " dB")
