"""What the models score, and how well `curate` finds planted shifts and objects."""

import statistics
from pathlib import Path

import numpy as np
from scipy import ndimage

import raydehaze
from benchmarks.inputs import Options
from benchmarks.measuring import at_least, at_most, figure, verb
from raydehaze.config.weather import Weather
from raydehaze.data.listing import list_images
from raydehaze.evaluation.harm import unchanged
from raydehaze.imaging.files import Pixels, decode, encode
from raydehaze.imaging.scattering import Haze, add_haze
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
MARGIN, OBJECT = 20, (48, 24)  # About a walker in an 800x600 view.

DAYTIME = Weather((0.4, 1.5), (0.75, 0.95), tint=0.04, distant=1, dusk=0, linear=0, jpeg=0)


def psnr_on(model: str, pairs: Path) -> float:
    return verb("evaluate", model, "--data", pairs)[0]["results"][0]["psnr"]


def unchanged_on(model: str, photos: Path) -> float:
    dehaze, root = raydehaze.load(model), Location.of(photos)
    images = (decode((root / file.name).read(), file.name) for file in list_images(root))
    return statistics.mean(unchanged(dehaze, image) for image in images)


def rows(label: str, model: str, pairs: Path, targets: tuple[float, ...]) -> None:
    at_least(f"{label}: real haze", psnr_on(model, pairs / "test"), targets[0], " dB")
    if (outdoor := pairs.parent / "outdoor").is_dir():
        at_least("Outdoors", psnr_on(model, outdoor), targets[1], " dB")
    if (clear := pairs.parent / "no-haze").is_dir():
        at_least("Unchanged", unchanged_on(model, clear), targets[2], " dB")


def starter(options: Options) -> None:
    rows("`starter`", "starter", options.pairs, STARTER_TARGETS)


def presets(options: Options) -> None:
    data, photos = f"data.uri={options.train}", options.pairs.parent / "photos"
    result, seconds = verb("train", "affine", data, f"train.minutes={QUICK_MINUTES}")
    label = f"`affine` after {result['steps']} steps"
    at_least(label, psnr_on(result["bundle"], options.test), 18.6, " dB")
    at_most("That whole command, from image files to a registered model", seconds, 90, " s")
    for preset, with_photos, minutes, targets in TRAININGS:
        if photos.is_dir() or not with_photos:
            budget = f"train.minutes={options.minutes or minutes}"
            result, _ = verb(
                "train", preset, data, budget, *[f"data.photos={photos}"] * with_photos
            )
            label = f"`{preset}`{' with photos' * with_photos}, {result['steps']:,} steps"
            rows(label, result["bundle"], options.pairs, targets)


def frame(scene: Pixels, shift: tuple[float, float], random: np.random.Generator) -> Pixels:
    """Shifted, under haze that thickens towards the top, at another exposure."""
    moved = np.dstack([ndimage.shift(plane, shift, order=1) for plane in scene.transpose(2, 0, 1)])
    view = (moved[MARGIN:-MARGIN, MARGIN:-MARGIN] * random.uniform(0.85, 1)).astype(np.uint8)
    depth = np.linspace(1, 0, 8, dtype=np.float32)[:, None]
    return add_haze(view, Haze.draw(DAYTIME, random), random, depth)


def with_object(scene: Pixels, donor: Pixels, random: np.random.Generator) -> Pixels:
    """A patch of another photo, anywhere, however like its background it may be."""
    changed, (rows, columns) = scene.copy(), OBJECT
    top, left = (random.integers(2 * MARGIN, side - 4 * MARGIN - 20) for side in scene.shape[:2])
    changed[top : top + rows, left : left + columns] = donor[300 : 300 + rows, 300 : 300 + columns]
    return changed


def curation(options: Options) -> None:
    photos, shifts, root = options.photos(), {}, Location.of(options.scratch) / "frames"
    for number, scene in enumerate(photos):
        random, frames = np.random.default_rng(number), {12: scene[MARGIN:-MARGIN, MARGIN:-MARGIN]}
        for hour in (6, 7, 8, 9):
            shift = shifts[f"{number}/20240501_{hour:02}00.jpg"] = tuple(random.uniform(-15, 15, 2))
            seen = with_object(scene, photos[number - hour], random) if hour > 7 else scene
            frames[hour] = frame(seen, shift, random)
        for hour, pixels in frames.items():
            (root / f"{number}/20240501_{hour:02}00.jpg").write(encode(pixels, "a.jpg"))
    found = raydehaze.curate(root.uri, f"{options.scratch}/out")["frames"]
    found = [row for row in found if row["frame"] in shifts]
    for label, hours in (("Still frames", ("06", "07")), ("Frames with an object", ("08", "09"))):
        kept = [not row["reason"] for row in found if row["frame"][-8:-6] in hours]
        figure(f"{label} that are kept, of {len(kept)}", sum(kept), "")
    errors = [
        np.abs(np.subtract((row["down"], row["right"]), shifts[row["frame"]])).max()
        for row in found
        if "down" in row
    ]
    at_most(f"The worst of {len(errors)} shifts is off by", max(errors), 1, " pixels")
