"""From each image's scores to a table: means, haze grades, seeds and paired intervals."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raydehaze.evaluation.harm import HARM_SCORES
from raydehaze.evaluation.intervals import paired_interval
from raydehaze.evaluation.metrics import mean_scores
from raydehaze.evaluation.scoring import Scored
from raydehaze.imaging.appearance import GRADES, grade
from raydehaze.results import Column

_AS_BRIGHT = 0.02
_COSTS = ("parameters", "macs", "latency")

type Groups = Mapping[str, Sequence[int]]  # The models that share each name.


def summarise(images: Sequence[Scored], model: int, metrics: Sequence[str]) -> dict[str, Any]:
    """A metric is null if no image has it. `left_out` names those that were too small for one."""
    rows = [image.scores[model] for image in images]
    means = mean_scores({k: v for k, v in row.items() if v is not None} for row in rows)
    left_out = {
        metric: [i.name for i, row in zip(images, rows, strict=True) if row.get(metric, 0) is None]
        for metric in metrics
    }
    summary = {"images": len(images), **{key: means.get(key) for key in (*metrics, *HARM_SCORES)}}
    return summary | {"left_out": {metric: names for metric, names in left_out.items() if names}}


def over_seeds(rows: Sequence[Mapping[str, Any]], metrics: Sequence[str]) -> dict[str, Any]:
    """The mean of one name's rows on one set, and the sample standard deviation of each metric."""
    values = {
        key: [row[key] for row in rows if row[key] is not None]
        for key in (*metrics, *HARM_SCORES, *_COSTS)
    }
    return {
        **{key: rows[0][key] for key in ("name", "data", "images")},
        "runs": len(rows),
        **{key: statistics.mean(each) if each else None for key, each in values.items()},
        "sd": {key: statistics.stdev(values[key]) for key in metrics if len(values[key]) > 1},
    }


def winners(rows: Sequence[Mapping[str, Any]], columns: Sequence[Column]) -> dict[str, list[int]]:
    """The rows that are best in each metric. None wins on FADE by being darker."""
    best = {}
    for column in columns if len(rows) > 1 else ():
        metric, digits = column["name"], column["decimals"]  # Scores that look equal are a tie.
        known = ((number, row[metric]) for number, row in enumerate(rows))
        if values := {number: round(value, digits) for number, value in known if value is not None}:
            top = (min if column["lower_is_better"] else max)(values.values())
            best[metric] = [number for number, value in values.items() if value == top]
    if "fade" in best and rows[0]["psnr"] is None:
        lightest = min(row["darkening"] for row in rows)
        best["fade"] = [n for n in best["fade"] if rows[n]["darkening"] <= lightest + _AS_BRIGHT]
    return best


def by_density(
    images: Sequence[Scored], model: int, metrics: Sequence[str]
) -> dict[str, dict[str, Any]]:
    groups = {name: [image for image in images if grade(image.density) == name] for name in GRADES}
    return {
        name: {k: v for k, v in summarise(group, model, metrics).items() if k != "left_out"}
        for name, group in groups.items()
        if group
    }


def compare(
    images: Sequence[Scored], groups: Groups, metrics: Sequence[str]
) -> list[dict[str, Any]]:
    """Each later name less each earlier one, over the images that all their models score."""
    comparisons, scenes = [], np.array([image.scene for image in images])
    for (first, second), metric in itertools.product(itertools.combinations(groups, 2), metrics):
        before, after = (
            np.array(
                [[i.scores[model].get(metric) for i in images] for model in groups[name]], float
            )
            for name in (first, second)
        )
        if (known := np.isfinite(np.vstack([before, after])).all(0)).any():
            interval = paired_interval(scenes[known], after[:, known], before[:, known])
            comparisons.append({"model": second, "against": first, "metric": metric} | interval)
    return comparisons
