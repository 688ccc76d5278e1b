"""A 5456x3632 gradient through `raydehaze dehaze`: its peak memory, and the strongest seam."""

import argparse
import sys
import tempfile

import numpy as np
from rows import at_most
from timing import PROGRAM, watch

from raydehaze.imaging.files import Pixels, decode, encode
from raydehaze.storage.location import Location

WIDTH, HEIGHT = 5456, 3632


def sky() -> Pixels:
    """Dithered, as a sensor's noise would do it, so that it has no steps of its own."""
    slope = np.add.outer(
        np.linspace(0, 50, HEIGHT, dtype="f4"), np.linspace(0, 25, WIDTH, dtype="f4")
    )
    dither = np.random.default_rng(0).random(slope.shape, "f4")
    return (slope + dither).astype(np.uint8)[..., None] + np.array([120, 135, 160], np.uint8)


def strongest_seam(pixels: Pixels) -> float:
    """The largest step between neighbouring rows or columns, each averaged, away from the edges."""
    inner = pixels[HEIGHT // 10 : -HEIGHT // 10, WIDTH // 10 : -WIDTH // 10]
    return max(np.abs(np.diff(inner.mean(axis), axis=0)).max() for axis in (0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--precision", default="auto")
    arguments, met = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        hazy, clear = (Location.of(scratch) / name for name in ("hazy.bmp", "clear.bmp"))
        hazy.write(encode(sky(), hazy.name))
        for model in arguments.models:
            options = ["--out", clear, "--precision", arguments.precision]
            usage = watch([*PROGRAM, "dehaze", model, hazy, *options])
            met.append(
                at_most(
                    f"Memory for 20 megapixels, in {usage.seconds:.0f} s", usage.gigabytes, 4, " GB"
                )
            )
            met.append(
                at_most(
                    "Its strongest seam", strongest_seam(decode(clear.read(), "")), 1, " levels"
                )
            )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
