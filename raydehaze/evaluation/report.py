"""An evaluation's files: the page, each image's scores, and the result itself."""

import heapq
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from raydehaze.evaluation.comparison import winners
from raydehaze.evaluation.harm import HARM_SCORES
from raydehaze.evaluation.metrics import LOWER_IS_BETTER, METRICS
from raydehaze.evaluation.scoring import Scored
from raydehaze.imaging.appearance import grade
from raydehaze.pages import render_page, spreadsheet

PAGE, TABLE, RESULT = "report.html", "images.csv", "scores.json"
_WORST, _EXAMPLES = 3, 6


def examples_among(names: Sequence[str]) -> set[str]:
    return {names[place * len(names) // _EXAMPLES] for place in range(_EXAMPLES)}


def worst_cases(images: Iterable[Scored], model: int) -> list[Scored]:
    """The lowest PSNR or, with no clear image, the most fog left."""

    def rank(image: Scored) -> tuple[bool, float, str]:
        psnr, fade = (image.scores[model].get(metric) for metric in ("psnr", "fade"))
        return psnr is None, -(fade or 0) if psnr is None else psnr, image.name

    return heapq.nsmallest(_WORST, images, rank)


def collect(batches: Iterable[list[Scored]], examples: set[str]) -> list[Scored]:
    """All, by name. Only those that the page can show keep their pictures, which bounds memory."""
    images, pictured = list[Scored](), list[Scored]()
    for batch in batches:
        images += batch
        pictured += batch
        models = range(len(batch[0].scores))
        wanted = examples | {
            image.name for model in models for image in worst_cases(pictured, model)
        }
        for image in pictured:
            if image.name not in wanted:
                image.pictures = []
        pictured = [image for image in pictured if image.pictures]
    return sorted(images, key=lambda image: image.name)


def report_files(
    result: Mapping[str, Any], images: Sequence[Scored], examples: set[str]
) -> dict[str, bytes]:
    models = result["results"]
    rows = (
        {"image": image.name, "model": model["name"], "protocol": result["protocol"]}
        | {"density": image.density, "grade": grade(image.density), "masked": image.is_masked}
        | {"in_training_data": None if seen is None else image.name in seen}
        | image.scores[number]
        for number, model in enumerate(models)
        for seen in [None if model["seen"] is None else set(model["seen"])]
        for image in images
    )
    columns = (
        "image",
        "model",
        *METRICS,
        "protocol",
        "density",
        "grade",
        "masked",
        "in_training_data",
        *HARM_SCORES,
    )
    page = render_page(
        "evaluation",
        **result,
        metrics=[metric for metric in METRICS if any(m[metric] is not None for m in models)],
        winners=winners(models),
        lower_is_better=LOWER_IS_BETTER,
        examples=[image for image in images if image.name in examples],
        worst=[worst_cases(images, number) for number in range(len(models))],
        pictures={image.name: image.pictures for image in images if image.pictures},
    )
    return {
        PAGE: page.encode(),
        TABLE: spreadsheet(columns, rows),
        RESULT: json.dumps(result, indent=2).encode(),
    }
