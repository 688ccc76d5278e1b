"""From each image's scores to a table: means, haze grades and paired intervals."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from raydehaze.evaluation.harm import HARM_SCORES
from raydehaze.evaluation.metrics import LOWER_IS_BETTER, METRICS, mean_scores
from raydehaze.evaluation.scoring import Scored
from raydehaze.imaging.appearance import GRADES, grade

_AS_BRIGHT = 0.02


def summarise(images: Sequence[Scored], model: int) -> dict[str, Any]:
    """A metric is null if no image has it. `left_out` names those that were too small for one."""
    rows = [image.scores[model] for image in images]
    means = mean_scores({k: v for k, v in row.items() if v is not None} for row in rows)
    left_out = {
        metric: [i.name for i, row in zip(images, rows, strict=True) if row.get(metric, 0) is None]
        for metric in METRICS
    }
    summary = {"images": len(images), **{key: means.get(key) for key in METRICS + HARM_SCORES}}
    return summary | {"left_out": {metric: names for metric, names in left_out.items() if names}}


def winners(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[int]]:
    """The rows that are best in each metric. None wins on FADE by being darker."""
    best = {}
    for metric in METRICS if len(rows) > 1 else ():
        values = {n: row[metric] for n, row in enumerate(rows) if row[metric] is not None}
        if values:
            top = (min if metric in LOWER_IS_BETTER else max)(values.values())
            best[metric] = [number for number, value in values.items() if value == top]
    if "fade" in best and "psnr" not in best:
        lightest = min(row["darkening"] for row in rows)
        best["fade"] = [n for n in best["fade"] if rows[n]["darkening"] <= lightest + _AS_BRIGHT]
    return best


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
