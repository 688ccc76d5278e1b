"""Seconds for each verb from launch to exit, on a few small images and on many large ones."""

import argparse
import os
import shutil
from pathlib import Path

from generated import clear_photos, write_pairs
from rows import figure
from sandbox import Sandbox
from timing import fresh_home, verb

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="Pairs, whose clear images the inputs are made from.")
    photos = clear_photos(parser.parse_args().photos)
    with fresh_home() as scratch:
        for number, (name, (size, count)) in enumerate(SETS.items()):
            model = on_pairs(name, write_pairs(photos, scratch / str(number), size, count, 1))
        search = f"data.uri={scratch}/0", "search.trials=4", "train.steps=20"
        bundle = timed("`tune`, 4 trials of 20 steps", "tune", "sgdn-losses", *search)["bundle"]
        timed("`promote`", "promote", model)
        timed("`export`", "export", model, "--out", scratch / "model.onnx")
        timed("`inspect sgdn`", "inspect", "sgdn")
        timed("`init`", "init", scratch / "project")
        as_job(bundle, scratch / "0", scratch)


if __name__ == "__main__":
    main()
