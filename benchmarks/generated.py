"""PNG pairs of any size and number, cut from real photos."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from raydehaze.config.weather import Weather
from raydehaze.data.sources import scan
from raydehaze.imaging.files import Pixels, decode, encode
from raydehaze.imaging.scattering import Haze, add_haze
from raydehaze.storage.location import Location


def clear_photos(pairs: str) -> list[Pixels]:
    """The clear images of a folder of pairs."""
    source = scan(Location.of(pairs))
    names = sorted({match.clear for match in source.pairing.matches if match.clear})
    return [decode(source.files[name].location.read(), name) for name in names]


def write_pairs(
    photos: list[Pixels], folder: Path, size: tuple[int, int], scenes: int, variants: int
) -> Path:
    """Skipped if they are there. Large pictures are mosaics, so that their detail is real."""
    if not (folder / ".done").exists():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(functools.partial(_scene, photos, folder, size, variants), range(scenes)))
        (folder / ".done").touch()
    return folder


def _scene(
    photos: list[Pixels], folder: Path, size: tuple[int, int], variants: int, number: int
) -> None:
    random, (width, height) = np.random.default_rng(number), size
    side = min(min(photo.shape[:2]) for photo in photos)
    grid = random.integers(len(photos), size=(height // side + 2, width // side + 2))
    mosaic = np.vstack([np.hstack([photos[i][:side, :side] for i in row]) for row in grid])
    top, left = random.integers(side, size=2)
    clear = np.ascontiguousarray(mosaic[top : top + height, left : left + width])
    images = {f"clear/{number}.png": clear}
    for variant in range(variants):
        haze = Haze.draw(Weather(noise=0, jpeg=0), random)
        images[f"hazy/{number}_{variant}.png"] = add_haze(clear, haze, random)
    for name, pixels in images.items():
        Location.of(folder / name).write(encode(pixels, name))
