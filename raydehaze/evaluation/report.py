"""An evaluation's files: the page, the tables, the figure, each image's scores and the result."""

import heapq
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from raydehaze.evaluation.comparison import Groups, winners
from raydehaze.evaluation.harm import HARM_SCORES
from raydehaze.evaluation.metrics import METRICS
from raydehaze.evaluation.scoring import Scored
from raydehaze.evaluation.tables import Table
from raydehaze.imaging.appearance import grade
from raydehaze.pages import render_page, spreadsheet
from raydehaze.results import Evaluated, Record

FILES = {
    "report": "report.html",
    "table": "images.csv",
    "markdown": "table.md",
    "latex": "table.tex",
    "figure": "figure.png",
}
_WORST, _EXAMPLES = 3, 6


def spread_over(names: Sequence[str], count: int = _EXAMPLES) -> set[str]:
    return {names[place * len(names) // count] for place in range(count)}


def worst_cases(images: Iterable[Scored], model: int) -> list[Scored]:
    """The lowest PSNR or, with no clear image, the most fog left."""

    def rank(image: Scored) -> tuple[bool, float, str]:
        psnr, fade = (image.scores[model].get(metric) for metric in ("psnr", "fade"))
        return psnr is None, -(fade or 0) if psnr is None else psnr, image.name

    return heapq.nsmallest(_WORST, images, rank)


def collect(batches: Iterable[list[Scored]], names: Sequence[str], groups: Groups) -> list[Scored]:
    """All, by name. Only those that the page can show keep their pictures, which bounds memory."""
    images, pictured, examples = list[Scored](), list[Scored](), spread_over(sorted(names))
    for batch in batches:
        images += batch
        pictured += batch
        worst = (image for first, *_ in groups.values() for image in worst_cases(pictured, first))
        wanted = examples | {image.name for image in worst}
        for image in pictured:
            if image.name not in wanted:
                image.pictures, image.segments = [], []
        pictured = [image for image in pictured if image.pictures]
    return sorted(images, key=lambda image: image.name)


def report_files(
    result: Evaluated, scored: Sequence[Sequence[Scored]], groups: Groups, asked: Collection[str]
) -> dict[str, bytes]:
    """`scored` has each set's images. `asked` names the metrics that the user gave."""
    sets = [
        _section(result, each, images, groups)
        for each, images in zip(result["sets"], scored, strict=True)
    ]
    extras = [each["name"] for each in result["metrics"] if each["name"] not in (*METRICS, "map")]
    columns = (
        *("image", "model", *METRICS, "protocol", "density", "grade", "masked"),
        *("in_training_data", *HARM_SCORES, *extras, "data"),
    )
    table = Table.of(result, asked)
    files = {
        FILES["report"]: render_page("evaluation", **{**result, "sets": sets}).encode(),
        FILES["table"]: spreadsheet(columns, _image_rows(result["protocol"], sets)),
        FILES["markdown"]: table.markdown().encode(),
        FILES["latex"]: table.latex().encode(),
        "scores.json": json.dumps(result, indent=2).encode(),
    }
    if pictured := [image for images in scored for image in images if image.panels]:
        files |= _figure(pictured, groups, sets[0]["results"])
    return files


def _section(result: Evaluated, own: Record, images: Sequence[Scored], groups: Groups) -> Record:
    def of_this_set(rows: list[Record]) -> list[Record]:
        return [row for row in rows if row["data"] == own["data"]]

    summary, examples = of_this_set(result["summary"]), spread_over([i.name for i in images])
    columns = [c for c in result["metrics"] if any(row[c["name"]] is not None for row in summary)]
    return own | {
        "scored": images,
        "results": of_this_set(result["results"]),
        "summary": summary,
        "comparisons": of_this_set(result["comparisons"]),
        "columns": columns,
        "winners": winners(summary, columns),
        "examples": [image for image in images if image.name in examples],
        "worst": {first: worst_cases(images, first) for first, *_ in groups.values()},
        "pictures": {i.name: [i.pictures, i.segments] for i in images if i.pictures},
    }


def _image_rows(protocol: str, sets: Sequence[Record]) -> Iterator[dict[str, Any]]:
    for each in sets:
        for number, model in enumerate(each["results"]):
            seen = None if model["seen"] is None else set(model["seen"])
            for image in each["scored"]:
                yield image.scores[number] | {
                    "image": image.name,
                    "model": model["label"],
                    "protocol": protocol,
                    "density": image.density,
                    "grade": grade(image.density),
                    "masked": image.is_masked,
                    "in_training_data": None if seen is None else image.name in seen,
                    "data": each["name"],
                }


def _figure(images: Sequence[Scored], groups: Groups, models: Sequence[Record]) -> dict[str, bytes]:
    """Of several seeds, the first is shown. The best would flatter the method."""
    from raydehaze.evaluation.figure import figure_files  # Matplotlib is slow to import.

    shown = [first for first, *_ in groups.values()]
    if all(models[number]["model"] != "hazy" for number in shown):
        shown.insert(0, len(models))
    if any(len(image.panels) > len(models) + 1 for image in images):
        shown.append(len(models) + 1)
    titles = [*(model["name"] for model in models), "Input", "Clear"]

    def caption(image: Scored, number: int) -> str:
        scores = image.scores[number] if number < len(models) else {}
        known = (
            {"psnr": "{:.2f} dB", "ssim": "{:.3f}"} if "psnr" in scores else {"fade": "FADE {:.2f}"}
        )
        return " / ".join(
            f.format(scores[k]) for k, f in known.items() if scores.get(k) is not None
        )

    rows = [
        {
            column: (image.panels[number], caption(image, number))
            for column, number in enumerate(shown)
            if number < len(image.panels)
        }
        for image in images
    ]
    drawn = figure_files([titles[number] for number in shown], rows)
    return {f"figure.{ending}": data for ending, data in drawn.items()}
