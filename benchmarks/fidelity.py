"""How close a trained model's default path is to its own fp32 output, on real images."""

import argparse
import statistics
import sys

from rows import at_least

import raydehaze
from raydehaze.data.loading import read_match
from raydehaze.data.sources import scan
from raydehaze.evaluation.metrics import psnr
from raydehaze.storage.location import Location


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("pairs", help="A folder of hazy/clear pairs.")
    parser.add_argument("--side", type=int, help="Use only the top-left square of this side.")
    options = parser.parse_args()
    fast, exact = (raydehaze.load(options.model, precision=each) for each in ("auto", "fp32"))
    source = scan(Location.of(options.pairs))
    part = (slice(options.side),) * 2
    images = (read_match(match, source.files)["hazy"][part] for match in source.pairing.matches)
    scores = [psnr(fast(hazy), exact(hazy)) for hazy in images]
    label = f"{fast.compute} against fp32, the worst of {len(scores)} images"
    return at_least(f"{label} (mean {statistics.mean(scores):.1f})", min(scores), 50, " dB")


if __name__ == "__main__":
    sys.exit(not main())
