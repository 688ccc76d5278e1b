"""What `sgdn-small` scores on the test pairs after a short and a long training, from nothing."""

import argparse
import sys

from rows import at_least, at_most
from timing import fresh_home, verb

QUICK_MINUTES = 0.25


def trained(pairs: str, minutes: float) -> tuple[dict[str, float], int, float]:
    """Its scores, its steps, and the seconds of the whole `train` command."""
    data, budget = f"data.uri={pairs}/train", f"train.minutes={minutes}"
    result, seconds = verb("train", "sgdn-small", data, budget)
    scores, _ = verb("evaluate", result["bundle"], "--data", f"{pairs}/test")
    return scores["results"][0], result["steps"], seconds


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", help="A folder with train/ and test/.")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--keep", help="A new folder for the long run's state.")
    options = parser.parse_args()
    with fresh_home():
        scores, steps, seconds = trained(options.pairs, QUICK_MINUTES)
    met = [
        at_least(f"`sgdn-small` after {steps} steps", scores["psnr"], 15.2, " dB"),
        at_most("That whole command, from image files to a registered model", seconds, 90, " s"),
    ]
    with fresh_home(options.keep):
        scores, steps, _ = trained(options.pairs, options.minutes)
    label = f"`sgdn-small` after {options.minutes:g} minutes, {steps:,} steps"
    met += [
        at_least(label, scores["psnr"], 19, " dB"),
        at_least("Its SSIM", scores["ssim"], 0.7, ""),
    ]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
