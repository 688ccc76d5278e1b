"""From each image's scores to a table: means, haze grades and paired intervals."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from raydehaze.evaluation.metrics import METRICS, mean_scores
from raydehaze.evaluation.scoring import Scored
from raydehaze.imaging.appearance import GRADES, grade


def summarise(images: Sequence[Scored], model: int) -> dict[str, Any]:
    """A metric is null if no image has it. `left_out` names those that were too small for one."""
    rows = [image.scores[model] for image in images]
    means = mean_scores({k: v for k, v in row.items() if v is not None} for row in rows)
    left_out = {
        metric: [i.name for i, row in zip(images, rows, strict=True) if row.get(metric, 0) is None]
        for metric in METRICS
    }
    summary = {"images": len(images), **{metric: means.get(metric) for metric in METRICS}}
    return summary | {"left_out": {metric: names for metric, names in left_out.items() if names}}


def by_density(images: Sequence[Scored], model: int) -> dict[str, dict[str, Any]]:
    groups = {name: [image for image in images if grade(image.density) == name] for name in GRADES}
    return {
        name: {key: value for key, value in summarise(group, model).items() if key != "left_out"}
        for name, group in groups.items()
        if group
    }


def compare(images: Sequence[Scored], models: Sequence[str]) -> list[dict[str, Any]]:
    """Each later model less each earlier one, over the images that both have a score for."""
    comparisons = []
    for (first, second), metric in itertools.product(
        itertools.combinations(range(len(models)), 2), METRICS
    ):
        gaps = [
            (image.scene, after - before)
            for image in images
            if (before := image.scores[first].get(metric)) is not None
            and (after := image.scores[second].get(metric)) is not None
        ]
        if gaps:
            names = {"model": models[second], "against": models[first], "metric": metric}
            comparisons.append(names | paired_interval(gaps))
    return comparisons


def paired_interval(gaps: Sequence[tuple[int, float]]) -> dict[str, float | None]:
    """The mean gap and its 95% interval. Images of one scene count as one piece of evidence."""
    mean = float(np.mean([gap for _, gap in gaps]))
    residuals: dict[int, float] = defaultdict(float)
    for scene, gap in gaps:
        residuals[scene] += gap - mean
    if (scenes := len(residuals)) < 2:
        return {"difference": mean, "low": None, "high": None}
    error = np.sqrt(np.square(list(residuals.values())).sum() * scenes / (scenes - 1)) / len(gaps)
    reach = float(special.stdtrit(scenes - 1, 0.975) * error)
    return {"difference": mean, "low": mean - reach, "high": mean + reach}
