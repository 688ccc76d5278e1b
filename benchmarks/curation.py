"""How well `curate` recovers planted shifts and drops planted objects, on real photos."""

import argparse
import sys
import tempfile
from collections import Counter

import numpy as np
from generated import clear_photos
from rows import at_most
from scipy import ndimage

from raydehaze.config.weather import Weather
from raydehaze.imaging.files import Pixels, encode
from raydehaze.imaging.scattering import Haze, add_haze
from raydehaze.storage.location import Location
from raydehaze.workflows.curate import curate

MARGIN, OBJECT = 20, (48, 24)  # About a walker in an 800x600 view.

DAYTIME = Weather((0.4, 1.5), (0.75, 0.95), tint=0.04, distant=1, dusk=0, linear=0, jpeg=0)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="Pairs, whose clear images become the cameras' views.")
    photos, shifts = clear_photos(parser.parse_args().photos), {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Location.of(scratch) / "frames"
        for number, scene in enumerate(photos):
            random, frames = (
                np.random.default_rng(number),
                {12: scene[MARGIN:-MARGIN, MARGIN:-MARGIN]},
            )
            for hour in (6, 7, 8, 9):
                shifts[f"{number}/20240501_{hour:02}00.jpg"] = shift = tuple(
                    random.uniform(-15, 15, 2)
                )
                seen = with_object(scene, photos[number - hour], random) if hour > 7 else scene
                frames[hour] = frame(seen, shift, random)
            for hour, pixels in frames.items():
                (root / f"{number}/20240501_{hour:02}00.jpg").write(encode(pixels, "a.jpg"))
        rows = [r for r in curate(root.uri, f"{scratch}/out")["frames"] if r["frame"] in shifts]
    for label, hours in (("Still", ("06", "07")), ("With an object", ("08", "09"))):
        reasons = (
            r["reason"].partition(":")[0] or "kept" for r in rows if r["frame"][-8:-6] in hours
        )
        print(f"{label}: {dict(Counter(reasons))}")
    errors = [
        np.abs(np.subtract((r["down"], r["right"]), shifts[r["frame"]])).max()
        for r in rows
        if "down" in r
    ]
    sys.exit(not at_most(f"Worst of {len(errors)} shifts, off by", max(errors), 1, " pixels"))


if __name__ == "__main__":
    main()
