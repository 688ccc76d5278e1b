"""What the benchmarks run on: the given pairs, and others of any size that are cut from them."""

import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import raydehaze
from raydehaze.config.weather import Weather
from raydehaze.data.loading import read_match
from raydehaze.data.sources import scan
from raydehaze.imaging.files import Pixels, encode
from raydehaze.imaging.scattering import Haze, add_haze
from raydehaze.storage.location import Location
from raydehaze.workflows.photos import photos


@dataclass(frozen=True)
class Options:
    pairs: Path  # Beside it may lie photos/, outdoor/ and no-haze/.
    model: str
    clip: Path | None
    sgdn: str | None
    gcanet: str | None
    minutes: float | None
    scratch: Path

    @property
    def train(self) -> Path:
        return self.pairs / "train"

    @property
    def test(self) -> Path:
        return self.pairs / "test"

    def photos(self, kind: str = "clear") -> list[Pixels]:
        return [pair[kind] for pair in read_pairs(self.train)]


def demo_pairs(scratch: Path) -> Path:
    clear = photos(f"{scratch}/demo-photos")["out"]
    return Path(raydehaze.synthesize(clear, f"{scratch}/demo-pairs", variants=12)["out"])


def read_pairs(folder: Path) -> list[dict[str, Pixels]]:
    source = scan(Location.of(folder))
    return [read_match(match, source.files) for match in source.pairing.matches]


def noise(*shape: int) -> Pixels:
    return np.random.default_rng(shape).integers(0, 256, (*shape, 3), np.uint8)


def mosaic(photos: list[Pixels], size: tuple[int, int], random: np.random.Generator) -> Pixels:
    """Of any width and height, with real detail."""
    (width, height), side = size, min(min(photo.shape[:2]) for photo in photos)
    top, left = random.integers(side, size=2)
    grid = random.integers(
        len(photos), size=((top + height) // side + 1, (left + width) // side + 1)
    )
    whole = np.vstack([np.hstack([photos[i][:side, :side] for i in row]) for row in grid])
    return np.ascontiguousarray(whole[top : top + height, left : left + width])


def write_pairs(
    photos: list[Pixels], folder: Path, size: tuple[int, int], scenes: int, variants: int = 1
) -> Path:
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(functools.partial(_scene, photos, folder, size, variants), range(scenes)))
    return folder


def _scene(
    photos: list[Pixels], folder: Path, size: tuple[int, int], variants: int, number: int
) -> None:
    clear = mosaic(photos, size, random := np.random.default_rng(number))
    images = {f"clear/{number}.png": clear}
    for variant in range(variants):
        haze = Haze.draw(Weather(noise=0, jpeg=0), random)
        images[f"hazy/{number}_{variant}.png"] = add_haze(clear, haze, random)
    for name, pixels in images.items():
        Location.of(folder / name).write(encode(pixels, name))
