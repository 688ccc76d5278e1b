"""SSIM against scikit-image's, and FADE against `fade-python`'s if that is installed."""

import argparse
import importlib.util
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from rows import at_least
from skimage.metrics import structural_similarity
from timing import Work, race

from raydehaze.data.loading import read_match
from raydehaze.data.sources import scan
from raydehaze.evaluation.fade import fade
from raydehaze.evaluation.metrics import ssim
from raydehaze.imaging.files import Pixels
from raydehaze.storage.location import Location


def peer_ssim(hazy: Pixels, clear: Pixels) -> float:
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    return structural_similarity(hazy, clear, **settings)


def own_fade(hazy: Pixels, clear: Pixels) -> float | None:
    return fade(hazy)


def peer_fade(hazy: Pixels, clear: Pixels) -> float:
    import pyfade

    return pyfade.fade(hazy)


def over_pairs(metric: Callable[[Pixels, Pixels], float | None], folder: str) -> Work:
    source = scan(Location.of(folder))
    pairs = [read_match(match, source.files) for match in source.pairing.matches]
    return lambda: [metric(pair["hazy"], pair["clear"]) for pair in pairs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    folder, met = parser.parse_args().pairs, []
    contests = {"SSIM": (ssim, peer_ssim)}
    if importlib.util.find_spec("pyfade"):
        contests["FADE"] = own_fade, peer_fade
    for name, metrics in contests.items():
        own, peer = (partial(over_pairs, metric, folder) for metric in metrics)
        gaps = np.abs(np.subtract(own()(), peer()()))
        usage = race({"own": own, "peer": peer}, rounds=1, repeats=2)
        ours, theirs = (1000 * each.seconds / len(gaps) for each in usage.values())
        label = f"{name}: {ours:.0f} ms against {theirs:.0f}, within {gaps.max():.0e}"
        met.append(at_least(label, theirs / ours, 2, "x"))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
