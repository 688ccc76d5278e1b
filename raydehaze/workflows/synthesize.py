"""`synthesize`: pairs from clear photos, by the scattering model."""

import functools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from raydehaze.cluster.spread import spread
from raydehaze.config.fields import build
from raydehaze.config.weather import Weather
from raydehaze.data.listing import list_images
from raydehaze.data.pairing import pair_files
from raydehaze.errors import UserError
from raydehaze.imaging.fields import Field
from raydehaze.imaging.files import Pixels, decode, encode
from raydehaze.imaging.scattering import Haze, add_haze
from raydehaze.pages import spreadsheet
from raydehaze.results import Synthesized
from raydehaze.storage.location import Location
from raydehaze.storage.outputs import check_output, reserve_output

_TABLE = "haze.csv"
_COLUMNS = (
    "hazy",
    "clear",
    "source",
    "density",
    "red",
    "green",
    "blue",
    "noise",
    "blueness",
    "linear",
    "jpeg",
)
_BYTES_WORTH_RAY, _PHOTOS_A_TASK = 200 << 20, 4


@dataclass(frozen=True)
class _Photo:
    name: str
    file: Location
    clear: str
    hazy: list[str]
    depth: Callable[[Pixels], Field] | None


def synthesize(
    clear: str,
    out: str,
    *,
    variants: int = 4,
    depth_maps: str | None = None,
    depth_model: str | None = None,
    inverse: bool = False,
    density: tuple[float, float] = Weather.density,
    airlight: tuple[float, float] = Weather.airlight,
    tint: float = Weather.tint,
    unevenness: float = Weather.unevenness,
    distant: float = Weather.distant,
    dusk: float = Weather.dusk,
    linear: float = Weather.linear,
    noise: float = Weather.noise,
    jpeg: float = Weather.jpeg,
    seed: int = 0,
) -> Synthesized:
    """Unreadable photos are listed under `failed`, and the rest are finished."""
    root, folder = Location.of(clear), Location.of(out)
    ranges = Weather(density, airlight, tint, unevenness, distant, dusk, linear, noise, jpeg)
    weather = build(Weather, vars(ranges), "--")  # It checks their bounds.
    if not 1 <= variants <= 1000 or seed < 0:
        raise UserError("--variants must be from 1 to 1000, and --seed at least 0.")
    maps = Location.of(depth_maps) if depth_maps else None
    files = list_images(root)
    if maps and maps.holds(root):
        raise UserError("--depth-maps must be a folder of its own, which may lie among the photos.")
    if not (files := [file for file in files if not (maps and maps.holds(root / file.name))]):
        raise UserError(f"There are no photos in {root}, only depth maps.")
    names = [file.name for file in files]
    depths = _depth_sources(names, maps, depth_model, inverse)
    check_output(folder, [root, *filter(None, [maps])])
    photos = [
        _Photo(name, root / name, *outputs, depth)
        for name, outputs, depth in zip(names, _output_names(names, variants), depths, strict=True)
    ]
    reserve_output(folder, [_TABLE, *(name for p in photos for name in (p.clear, *p.hazy))])
    results = spread(
        "Adding haze",
        functools.partial(_synthesize_some, folder, weather, seed),
        [photos[i : i + _PHOTOS_A_TASK] for i in range(0, len(photos), _PHOTOS_A_TASK)],
        is_large=variants * sum(file.size for file in files) > _BYTES_WORTH_RAY,
        reads=[photos[0].file],
        writes=folder,
        threads=1 if depth_model else 4,
        wants_gpu=bool(depth_model),
    )
    made = [each for result in results for each in result]
    rows = sorted((row for row in made if isinstance(row, dict)), key=lambda row: row["hazy"])
    (folder / _TABLE).write(spreadsheet(_COLUMNS, rows))
    failed = sorted(each for each in made if isinstance(each, str))
    return {"out": folder.uri, "pairs": len(rows), "failed": failed}


def _depth_sources(
    names: list[str], maps: Location | None, model: str | None, inverse: bool
) -> Sequence[Callable[[Pixels], Field] | None]:
    if not (maps or model):
        return [None] * len(names)
    if maps and model:
        raise UserError("Give --depth-maps or --depth-model, not both.")
    from raydehaze.networks.depth import photos  # Only these need torch.

    if maps:
        return photos.from_maps(names, maps, inverse)
    return [photos.from_model(str(model), inverse)] * len(names)


def _output_names(names: list[str], variants: int) -> list[tuple[str, list[str]]]:
    """The photos' own names if those pair up rightly, which `a.jpg` and `a_1.jpg` would not."""

    def named(stems: list[str]) -> list[tuple[str, list[str]]]:
        return [
            (
                (path.parent / "clear" / f"{stem}.png").as_posix(),
                [(path.parent / "hazy" / f"{stem}_{n}.png").as_posix() for n in range(variants)],
            )
            for path, stem in zip(paths, stems, strict=True)
        ]

    paths = [PurePosixPath(name) for name in names]
    own = named([path.stem for path in paths])
    wanted = sorted((hazy, clear) for clear, hazy_names in own for hazy in hazy_names)
    try:
        found = pair_files({name for pair in wanted for name in pair}).matches
    except UserError:
        found = []
    if [(match.hazy, match.clear) for match in found] == wanted:
        return own
    return named([f"{number:06}" for number in range(len(names))])


def _synthesize_some(
    folder: Location, weather: Weather, seed: int, photos: list[_Photo]
) -> list[dict[str, Any] | str]:
    """A row for each pair, or the reason why a photo has none."""
    made: list[dict[str, Any] | str] = []
    for photo in photos:
        try:
            clear = decode(photo.file.read(), photo.name)
            depth = photo.depth(clear) if photo.depth else None
        except UserError as error:
            made.append(str(error))
            continue
        (folder / photo.clear).write(encode(clear, photo.clear))
        for number, name in enumerate(photo.hazy):
            # By name, so that a photo's haze does not depend on which others there are.
            random = np.random.default_rng([seed, zlib.crc32(photo.name.encode()), number])
            haze = Haze.draw(weather, random)
            (folder / name).write(encode(add_haze(clear, haze, random, depth), name))
            values = np.round([haze.density, *haze.airlight, haze.noise, haze.blueness], 4).tolist()
            row = [name, photo.clear, photo.name, *values, haze.is_linear, haze.jpeg_quality]
            made.append(dict(zip(_COLUMNS, row, strict=True)))
    return made
