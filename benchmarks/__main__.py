"""Runs benchmarks one after another, and prints their figures as one table."""

import argparse
import pkgutil
import signal
import sys
from pathlib import Path

import torch

from benchmarks.inputs import Options, demo_pairs
from benchmarks.measuring import HEADER, fresh_home, missed
from raydehaze.inference.compute import Compute

# Each is a function of that module, which is imported only if it is asked for.
PARTS = {
    "networks": "sgdn harmo affine fidelity",
    "images": "interfaces jpeg_folder large_images large_routes",
    "video": "footage flicker",
    "serving": "serving",
    "storage": "distance prepare feed sizing",
    "training": "start_up throughput search luck scaling",
    "quality": "starter presets curation",
    "verbs": "verbs metrics",
    "gpu": "gpu gpu_training",
}
MODULES = {name: module for module, names in PARTS.items() for name in names.split()}
ONLY_IF_NAMED = ("fidelity", "large_routes", "scaling", "gpu", "gpu_training")


def main() -> None:
    parser = argparse.ArgumentParser("make bench ARGS=...", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of: {', '.join(MODULES)}.")
    parser.add_argument("--pairs", type=Path, help="Has train/ and test/. By default, the demo's.")
    parser.add_argument("--model", default="starter", help="For the parts that use one.")
    parser.add_argument("--clip", type=Path, help="Hazy footage. By default, a pan over a photo.")
    parser.add_argument("--sgdn", metavar="MODULE:CALLABLE", help="Builds the authors' network.")
    parser.add_argument("--gcanet", metavar="MODULE:CALLABLE", help="Gives a function of an array.")
    parser.add_argument("--minutes", type=float, help="Of each training, in place of its own.")
    given = vars(parser.parse_args())
    parts = given.pop("parts") or [name for name in MODULES if name not in ONLY_IF_NAMED]
    if unknown := set(parts) - MODULES.keys():
        parser.error(f"There is no part {min(unknown)}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that servers end too.
    print(f"{Compute.choose()}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print(HEADER, flush=True)
    for name in parts:
        with fresh_home() as scratch:
            options = Options(
                **given | {"pairs": given["pairs"] or demo_pairs(scratch)}, scratch=scratch
            )
            pkgutil.resolve_name(f"benchmarks.{MODULES[name]}:{name}")(options)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
