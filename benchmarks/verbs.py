"""Each verb from launch to exit, on small and large inputs, and each metric against a peer."""

import importlib.util
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sandbox import Sandbox
from skimage.color import deltaE_ciede2000, rgb2lab
from skimage.metrics import structural_similarity

from benchmarks.inputs import Options, read_pairs, write_pairs
from benchmarks.measuring import (
    Work,
    at_least,
    figure,
    race,
    verb,
)
from raydehaze.evaluation.ciede2000 import ciede2000
from raydehaze.evaluation.fade import fade
from raydehaze.evaluation.metrics import ssim
from raydehaze.imaging.files import Pixels

SETS = {"8 of 320x240": ((320, 240), 8), "24 of 2400x1600": ((2400, 1600), 24)}


def timed(label: str, *arguments: object) -> dict[str, str]:
    result, seconds = verb(*arguments)
    figure(label, seconds, " s")
    return result


def on_pairs(name: str, pairs: Path) -> str:
    """The model that it trains."""
    out, frames = pairs.with_name(f"{pairs.name}-out"), pairs.with_name(f"{pairs.name}-frames")
    frames.mkdir()
    shutil.copy(pairs / "clear/0.png", frames / "20240501_1200.png")
    for minute in range(len(list(pairs.glob("hazy/*"))) - 1):
        shutil.copy(pairs / "hazy/0_0.png", frames / f"20240501_10{minute:02}.png")
    timed(f"`curate`, {name}", "curate", frames, "--out", out / "curated")
    synthesize = "synthesize", pairs / "clear", "--variants", 1, "--out", out / "made"
    timed(f"`synthesize`, {name}", *synthesize)
    timed(f"`prepare`, {name}", "prepare", pairs, "--out", shards := out / "shards")
    train = "train", "sgdn-small", f"data.uri={shards}", "train.steps=40"
    model = timed(f"`train`, 40 steps, {name}", *train)["model"]
    timed(f"`evaluate`, {name}", "evaluate", model, "--data", shards, "--split", "all")
    timed(f"`dehaze`, {name}", "dehaze", model, pairs / "hazy", "--out", out / "clear")
    return model


def as_job(model: str, pairs: Path, scratch: Path) -> None:
    with Sandbox(scratch / "sandbox") as sandbox:
        sandbox.start_head()
        sandbox.start_node("node", os.cpu_count() or 1)
        os.environ |= {key: sandbox.environment[key] for key in ("RAY_ADDRESS", "RAY_AUTH_TOKEN")}
        command = "dehaze", model, pairs / "hazy", "--out", scratch / "job"
        timed("`submit -- dehaze`, the small images", "submit", "--", *command)


def verbs(options: Options) -> None:
    photos, scratch = options.photos(), options.scratch
    for number, (name, (size, count)) in enumerate(SETS.items()):
        model = on_pairs(name, write_pairs(photos, scratch / str(number), size, count))
    small = f"data.uri={scratch}/0", "train.steps=20"
    timed("`train --seeds 4`, 20 steps", "train", "sgdn-small", *small, "--seeds", 4)
    search = "tune", "sgdn-losses", *small, "search.trials=4"
    bundle = timed("`tune`, 4 trials of 20 steps and any reruns", *search)["bundle"]
    timed("`promote`", "promote", model)
    timed("`register`", "register", bundle, "--name", "elsewhere")
    timed("`export`", "export", model, "--out", scratch / "model.onnx")
    for command in ("inspect sgdn", "list", "list runs", "prune --yes"):
        timed(f"`{command}`", *command.split())
    timed("`init`", "init", scratch / "project")
    as_job(bundle, scratch / "0", scratch)


def peer_ssim(hazy: Pixels, clear: Pixels) -> float:
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    return structural_similarity(hazy, clear, **settings)


def own_fade(hazy: Pixels, clear: Pixels) -> float | None:
    return fade(hazy)


def peer_fade(hazy: Pixels, clear: Pixels) -> float:
    import pyfade

    return pyfade.fade(hazy)


def peer_ciede2000(hazy: Pixels, clear: Pixels) -> float:
    return deltaE_ciede2000(rgb2lab(hazy), rgb2lab(clear)).mean()


def over_pairs(metric: Callable[[Pixels, Pixels], float | None], folder: Path) -> Work:
    pairs = read_pairs(folder)
    return lambda: [metric(pair["hazy"], pair["clear"]) for pair in pairs]


def metrics(options: Options) -> None:
    """Against scikit-image, and `fade-python` if that is installed."""
    contests = {"SSIM": (ssim, peer_ssim), "CIEDE2000": (ciede2000, peer_ciede2000)}
    if importlib.util.find_spec("pyfade"):
        contests["FADE"] = own_fade, peer_fade
    for name, both in contests.items():
        own, peer = (partial(over_pairs, metric, options.test) for metric in both)
        gaps = np.abs(np.subtract(own()(), peer()()))
        usage = race({"own": own, "peer": peer}, rounds=1, repeats=1)
        ours, theirs = (1000 * each.seconds / len(gaps) for each in usage.values())
        label = f"{name}: {ours:.0f} ms against {theirs:.0f}, within {gaps.max():.0e}"
        at_least(label, theirs / ours, 2, "x")
