"""What each small preset scores after minutes: on real haze, outdoors, and on clear photos."""

import argparse
import statistics
import sys
from pathlib import Path

from rows import at_least, at_most
from timing import fresh_home, verb

import raydehaze
from raydehaze.data.listing import list_images
from raydehaze.evaluation.harm import unchanged
from raydehaze.imaging.files import decode
from raydehaze.storage.location import Location

QUICK_MINUTES = 0.85
# The preset, whether it gets the photos, its minutes, and its three targets in dB.
TRAININGS = [
    ("affine", True, 10, (20.5, 21.5, 33)),
    ("sgdn-small", False, 10, (18.6, 17.5, 28)),
    ("sgdn-small", True, 10, (18.8, 19.5, 30)),
    ("harmo-small", True, 15, (18.5, 19, 30)),
]
STARTER_TARGETS = (17.5, 21.5, 32)


def psnr_on(model: str, pairs: Path) -> float:
    return verb("evaluate", model, "--data", pairs)[0]["results"][0]["psnr"]


def unchanged_on(model: str, photos: Path) -> float:
    dehaze, root = raydehaze.load(model), Location.of(photos)
    images = (decode((root / file.name).read(), file.name) for file in list_images(root))
    return statistics.mean(unchanged(dehaze, image) for image in images)


def rows(label: str, model: str, pairs: Path, targets: tuple[float, ...]) -> list[bool]:
    met = [at_least(f"{label}: real haze", psnr_on(model, pairs / "test"), targets[0], " dB")]
    if (outdoor := pairs.parent / "outdoor").is_dir():
        met.append(at_least("Outdoors", psnr_on(model, outdoor), targets[1], " dB"))
    if (clear := pairs.parent / "no-haze").is_dir():
        met.append(at_least("Unchanged", unchanged_on(model, clear), targets[2], " dB"))
    return met


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pairs", type=Path, help="Has train/ and test/. Beside it: photos/, outdoor/, no-haze/."
    )
    parser.add_argument("--minutes", type=float, help="Of each training, in place of its own.")
    parser.add_argument("--keep", help="A new folder for the long runs' state.")
    options = parser.parse_args()
    pairs, photos = options.pairs, options.pairs.parent / "photos"
    data = f"data.uri={pairs / 'train'}"
    with fresh_home():
        met = rows("`starter`", "starter", pairs, STARTER_TARGETS)
        result, seconds = verb("train", "affine", data, f"train.minutes={QUICK_MINUTES}")
        score = psnr_on(result["bundle"], pairs / "test")
    met += [
        at_least(f"`affine` after {result['steps']} steps", score, 18.6, " dB"),
        at_most("That whole command, from image files to a registered model", seconds, 90, " s"),
    ]
    with fresh_home(options.keep):
        for preset, with_photos, minutes, targets in TRAININGS:
            if with_photos and not photos.is_dir():
                continue
            settings = [f"train.minutes={options.minutes or minutes}"]
            result, _ = verb(
                "train", preset, data, *settings, *[f"data.photos={photos}"] * with_photos
            )
            label = f"`{preset}`{' with photos' * with_photos}, {result['steps']:,} steps"
            met += rows(label, result["bundle"], pairs, targets)
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
