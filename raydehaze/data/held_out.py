"""The images that a run validates on. They do not depend on its haze, its mix or its seed."""

from collections.abc import Callable, Sequence
from functools import partial

from raydehaze.config.schema import DataConfig
from raydehaze.config.weather import Weather
from raydehaze.data.mixture import Example, Mixture
from raydehaze.data.synthetic import hazy_sample
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import rescale, working_scale

Reader = Callable[[], dict[str, Pixels]]

_PHOTO_SIDE = 256  # Haze is smooth, so a small copy tells as much as a large one, and sooner.


def validation_pairs(mixture: Mixture, most: int, columns: Sequence[str]) -> list[Reader]:
    """With no pairs, they are photos under synthetic haze."""
    if not mixture.pairs:
        return hazed_photos(mixture, most)
    chosen = _evenly(mixture.examples("validation"), most)
    return [partial(dataset.read, pair, columns) for dataset, pair in chosen]


def hazed_photos(mixture: Mixture, most: int) -> list[Reader]:
    return [partial(_hazed, each, seed) for seed, each in enumerate(_scenes(mixture, most))]


def clear_photos(mixture: Mixture, most: int) -> list[Reader]:
    return [partial(_clear, each) for each in _scenes(mixture, most)]


def _scenes(mixture: Mixture, most: int) -> list[Example]:
    """Photos and the pairs' own clear images, half and half where there are enough."""
    own, photos = mixture.own_scenes("validation"), mixture.photo_scenes("validation")
    chosen = _evenly(photos, max(most // 2, most - len(own)))
    return chosen + _evenly(own, most - len(chosen))


def _clear(example: Example) -> dict[str, Pixels]:
    dataset, pair = example
    reduction = max(1, min(dataset.size(pair)) // (2 * _PHOTO_SIDE))
    photo = dataset.read(pair, ["clear"], reduction=reduction)["clear"]
    return {"clear": rescale(photo, working_scale(len(photo), photo.shape[1], _PHOTO_SIDE))}


def _hazed(example: Example, seed: int) -> dict[str, Pixels]:
    return hazy_sample(_clear(example)["clear"], Weather(), DataConfig.sky_share, seed)


def _evenly[T](items: list[T], most: int) -> list[T]:
    """An even spread, so that the cap does not keep only the first scenes."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]
