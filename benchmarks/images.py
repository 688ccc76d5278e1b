"""Photos through each interface: one, a folder of them, and a very large one."""

import itertools
import math
import os
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import raydehaze
from benchmarks.inputs import Options, mosaic, read_pairs
from benchmarks.measuring import PROGRAM, at_least, at_most, figure, seconds_of, verb, watch
from raydehaze.evaluation.metrics import mean_scores, score
from raydehaze.imaging.files import Pixels, decode, encode
from raydehaze.imaging.resize import resize
from raydehaze.inference.dehazer import MOST_NETWORK_PIXELS, SHRUNKEN_PIXELS, Dehazer
from raydehaze.storage.location import Location
from raydehaze.tracking.store import as_global_store

WIDTH, HEIGHT, MARGIN = 5456, 3632, 16
PHOTOS, DIFFERENT_PHOTOS = 200, 8


def interfaces(options: Options) -> None:
    model = raydehaze.register(options.model, "timed")["model"]
    with as_global_store():
        import mlflow

        served = mlflow.pyfunc.load_model(model)
    loaded, file = raydehaze.load(model), Location.of(options.scratch) / "hazy.jpg"
    for width, height in [(620, 460), (1920, 1080), (WIDTH, HEIGHT)]:
        file.write(encode(image := resize(data.rocket(), height, width), file.name))
        routes = {
            "Python": partial(loaded, image),
            "the MLflow model": partial(served.predict, image),
            "the command": partial(verb, "dehaze", options.model, file, "--out", f"{file}.jpg"),
        }
        for name, route in routes.items():
            figure(
                f"{width}x{height} through {name}", statistics.median(seconds_of(route, 3)), " s"
            )


def jpeg_folder(options: Options) -> None:
    """Against Pillow, which decodes and encodes them with our settings, on all cores."""
    hazy, copies, photos = (
        options.scratch / "hazy",
        options.scratch / "copies",
        options.photos("hazy"),
    )
    for folder in (hazy, copies):
        folder.mkdir()
    for number in range(PHOTOS):
        if number < DIFFERENT_PHOTOS:
            pixels = mosaic(photos, (4000, 3000), np.random.default_rng(number))
            Image.fromarray(pixels).save(hazy / f"{number}.jpg", quality=92)
        else:
            shutil.copy(hazy / f"{number % DIFFERENT_PHOTOS}.jpg", hazy / f"{number}.jpg")

    def copy(file: Path) -> None:
        Image.open(file).save(copies / file.name, quality=95, subsampling=0)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        [plain] = seconds_of(lambda: list(pool.map(copy, hazy.iterdir())), 1, 0)
    _, seconds = verb("dehaze", options.model, hazy, "--out", options.scratch / "clear")
    label = f"{PHOTOS} JPEGs of 12 megapixels, with start-up: {seconds:.1f} s against {plain:.1f}"
    at_least(label, 100 * plain / seconds, 70, "%")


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


def large_images(options: Options) -> None:
    hazy, clear = (Location.of(options.scratch) / name for name in ("hazy.bmp", "clear.bmp"))
    hazy.write(encode(sky(), hazy.name))
    usage = watch([*PROGRAM, "dehaze", options.model, hazy, "--out", clear])
    at_most(f"Memory for 20 megapixels, in {usage.seconds:.0f} s", usage.gigabytes, 4, " GB")
    at_most("Its strongest seam", strongest_seam(decode(clear.read(), "")), 1, " levels")


def shrunken(whole: Dehazer, pixels: int, hazy: Pixels) -> Pixels:
    side = round(min(hazy.shape[:2]) * math.sqrt(SHRUNKEN_PIXELS / pixels))
    return Dehazer(whole.model, side, whole.compute)(hazy)


def tiled(whole: Dehazer, hazy: Pixels) -> Pixels:
    """Independent tiles, each with a margin that is thrown away."""
    count, clear = round(math.sqrt(WIDTH * HEIGHT / MOST_NETWORK_PIXELS)), np.empty_like(hazy)
    edges = (
        itertools.pairwise(np.linspace(0, side, count + 1, dtype=int)) for side in hazy.shape[:2]
    )
    for (top, bottom), (left, right) in itertools.product(*edges):
        up, back = min(top, MARGIN), min(left, MARGIN)
        tile = whole(hazy[top - up : bottom + MARGIN, left - back : right + MARGIN])
        clear[top:bottom, left:right] = tile[up : up + bottom - top, back : back + right - left]
    return clear


def large_routes(options: Options) -> None:
    """For a model with no working size. Each pair is shrunk or cut up as a larger one would be."""
    whole, pairs, psnrs = raydehaze.load(options.model), read_pairs(options.test), {}
    routes = {"Whole": whole, "Tiles, as if 20 MP": partial(tiled, whole)}
    for pixels in (MOST_NETWORK_PIXELS, WIDTH * HEIGHT):
        routes[f"Guided, as if {pixels / 1e6:.0f} MP"] = partial(shrunken, whole, pixels)
    for name, route in routes.items():
        means = mean_scores(score(route(pair["hazy"]), pair["clear"]) for pair in pairs)
        figure(f"{name}: SSIM {means['ssim']:.3f}", psnrs.setdefault(name, means["psnr"]), " dB")
    loss = psnrs["Whole"] - min(psnrs[name] for name in psnrs if name.startswith("Guided"))
    at_most("The default route, behind the whole image", loss, 0.3, " dB")
