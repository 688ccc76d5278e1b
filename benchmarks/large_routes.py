"""The routes that a large image could take, scored on pairs small enough to run whole.

Each treats a pair as if it were larger: it shrinks it, or cuts it up, by the same factor.
"""

import argparse
import itertools
import math
import sys
from functools import partial

import numpy as np
from rows import at_most

import raydehaze
from raydehaze.data.dataset import Dataset, DatasetRef
from raydehaze.evaluation.metrics import mean_scores, score
from raydehaze.imaging.files import Pixels
from raydehaze.inference.dehazer import MOST_NETWORK_PIXELS, SHRUNKEN_PIXELS, Dehazer
from raydehaze.storage.location import Location

LARGE_PIXELS, MARGIN = 5456 * 3632, 16


def shrunken(whole: Dehazer, pixels: int, hazy: Pixels) -> Pixels:
    side = round(min(hazy.shape[:2]) * math.sqrt(SHRUNKEN_PIXELS / pixels))
    return Dehazer(whole.model, side, whole.compute)(hazy)


def tiled(whole: Dehazer, hazy: Pixels) -> Pixels:
    """Independent tiles, each with a margin that is thrown away."""
    count, clear = round(math.sqrt(LARGE_PIXELS / MOST_NETWORK_PIXELS)), np.empty_like(hazy)
    edges = (
        itertools.pairwise(np.linspace(0, side, count + 1, dtype=int)) for side in hazy.shape[:2]
    )
    for (top, bottom), (left, right) in itertools.product(*edges):
        up, back = min(top, MARGIN), min(left, MARGIN)
        tile = whole(hazy[top - up : bottom + MARGIN, left - back : right + MARGIN])
        clear[top:bottom, left:right] = tile[up : up + bottom - top, back : back + right - left]
    return clear


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="One that was trained with no working size.")
    parser.add_argument("shards")
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    whole, dataset = (
        raydehaze.load(arguments.model),
        Dataset(DatasetRef.at(Location.of(arguments.shards))),
    )
    pairs = [dataset.read(pair) for pair in dataset.splits[arguments.split]]
    routes = {"Whole": whole, "Tiles, as if 20 MP": partial(tiled, whole)}
    for pixels in (MOST_NETWORK_PIXELS, LARGE_PIXELS):
        routes[f"Guided, as if {pixels / 1e6:.0f} MP"] = partial(shrunken, whole, pixels)
    psnrs = {}
    for name, route in routes.items():
        means = mean_scores(score(route(pair["hazy"]), pair["clear"]) for pair in pairs)
        print(f"| {name} | {means['psnr']:.2f} | {means['ssim']:.3f} |", flush=True)
        psnrs[name] = means["psnr"]
    loss = psnrs["Whole"] - min(psnrs[name] for name in psnrs if name.startswith("Guided"))
    sys.exit(not at_most("The default route, behind the whole image", loss, 0.3, " dB"))


if __name__ == "__main__":
    main()
