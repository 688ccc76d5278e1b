"""Runs the benchmarks one after another, and prints their figures as one table."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import torch
from rows import HEADER
from timing import fresh_home

from raydehaze.data.sources import scan
from raydehaze.inference.compute import Compute
from raydehaze.storage.location import Location
from raydehaze.workflows.photos import photos
from raydehaze.workflows.synthesize import synthesize

HERE = Path(__file__).parent
MODEL = "models:/sgdn-small/latest"


def scripts(pairs: str, peer: str | None, minutes: float | None) -> dict[str, list[object]]:
    """Each with its arguments. `quality` trains the model that later ones use."""
    train, test = f"{pairs}/train", f"{pairs}/test"
    source = scan(Location.of(test))
    photo = source.files[source.pairing.matches[0].hazy].location
    return {
        "start_up": [train],
        "sgdn_speed": ["--peer", peer] if peer else [],
        "harmo_speed": [],
        "throughput": [train],
        "quality": [
            pairs,
            "--keep",
            os.environ["RAYDEHAZE_HOME"],
            *["--minutes", minutes] * bool(minutes),
        ],
        "fidelity": [MODEL, test],
        "interfaces": [MODEL],
        "large_images": [MODEL],
        "video_speed": [MODEL, photo],
        "metric_speed": [test],
        "verbs": [train],
    }


def demo_pairs(scratch: Path) -> str:
    return synthesize(photos(f"{scratch}/photos")["out"], f"{scratch}/pairs", variants=12)["out"]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", help="A folder with train/ and test/. By default, the demo's.")
    parser.add_argument("--peer", metavar="MODULE:CALLABLE", help="Builds the authors' SGDN.")
    parser.add_argument("--minutes", type=float, help="Of each training, in place of its own.")
    parser.add_argument("--home", help="Keep the trained model here, or use the one that is.")
    parser.add_argument("--only", nargs="+", metavar="SCRIPT", help="Such as start_up verbs.")
    options, met = parser.parse_args(), []
    with fresh_home(options.home) as scratch:
        listed = scripts(options.pairs or demo_pairs(scratch), options.peer, options.minutes)
        if unknown := set(options.only or []) - listed.keys():
            parser.error(f"{min(unknown)} is not one of {', '.join(listed)}.")
        threads, data = torch.get_num_threads(), options.pairs or "the demo's synthetic haze"
        print(f"{Compute.choose()}, {threads} threads, torch {torch.__version__}, on {data}\n")
        print(HEADER, flush=True)
        for name in options.only or listed:
            command = [sys.executable, HERE / f"{name}.py", *listed[name]]
            met.append(subprocess.run(list(map(str, command)), check=False).returncode == 0)
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
