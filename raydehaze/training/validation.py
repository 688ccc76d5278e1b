"""Scores whole validation images, each exactly once, on any number of ranks."""

from raydehaze.data.dataset import Dataset, Pair
from raydehaze.evaluation.metrics import mean_scores
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import side_by_side
from raydehaze.inference.dehazer import Dehazer
from raydehaze.recipes.base import Recipe
from raydehaze.training.runtime import Runtime

_PICTURES, _PICTURE_HEIGHT = 3, 300


def validation_pairs(dataset: Dataset, most: int) -> list[Pair]:
    """An even spread over the split, so that a cap does not keep only the first scenes."""
    pairs = dataset.splits["validation"]
    count = min(most, len(pairs))
    return [pairs[index * len(pairs) // count] for index in range(count)]


def validate(
    recipe: Recipe, dehazer: Dehazer, dataset: Dataset, most: int, runtime: Runtime
) -> tuple[dict[str, float], list[Pixels]]:
    pairs = validation_pairs(dataset, most)
    pictured = {index * len(pairs) // _PICTURES for index in range(_PICTURES)}
    scores, pictures = [], []
    for index in range(runtime.rank, len(pairs), runtime.world_size):
        image_scores, panels = recipe.assess(dehazer, dataset.read(pairs[index], recipe.columns))
        scores.append(image_scores)
        if index in pictured:
            pictures.append((index, side_by_side(panels, _PICTURE_HEIGHT)))
    ordered = sorted(runtime.gather(pictures), key=lambda numbered: numbered[0])
    return mean_scores(runtime.gather(scores)), [picture for _, picture in ordered]
