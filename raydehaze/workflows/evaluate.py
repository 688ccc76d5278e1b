"""`evaluate`: the scores of several models on the same images, and their report."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from raydehaze.cluster.scope import cluster_scope
from raydehaze.cluster.spread import spread_models
from raydehaze.errors import UserError
from raydehaze.evaluation import comparison, report
from raydehaze.evaluation.boxes import Box, read_boxes
from raydehaze.evaluation.catalogue import COLUMNS, metrics_named
from raydehaze.evaluation.detection import Detector
from raydehaze.evaluation.metrics import METRICS
from raydehaze.evaluation.protocols import Protocol
from raydehaze.evaluation.scoring import Scored, Scorer
from raydehaze.evaluation.segmentation import Segmenter
from raydehaze.inference.compute import check_choice
from raydehaze.inference.portable import PortableModel
from raydehaze.leaderboard.entries import Entry, groups_of, load_entries, name_models
from raydehaze.leaderboard.rows import rows_of, warnings_of
from raydehaze.leaderboard.sets import ImageSet, open_sets, with_figure
from raydehaze.results import Column, Evaluated, Record
from raydehaze.runs.datasets import sample_files
from raydehaze.storage.location import Location, digest, home, vanishes_with_job

type _Truth = dict[str, list[Box]]


def evaluate(
    models: Sequence[str | Sequence[str]],
    data: str | Sequence[str],
    *,
    split: str | None = None,
    protocol: str = "rgb",
    names: Sequence[str] = (),
    data_names: Sequence[str] = (),
    metrics: Sequence[str] = (),
    out: str | None = None,
    figure: Sequence[str] = (),
    detector: str | None = None,
    boxes: str | Sequence[str] = (),
    segmenter: str | None = None,
    track: bool = True,
    workers: int | None = None,
    batch_size: int = 2,
    realtime: bool = False,
    strength: float = 1.0,
    device: str = "auto",
    precision: str = "auto",
    trust_code: bool = False,
) -> Evaluated:
    """Score each set's test split if it has one, and otherwise every image.

    Models that share a name, or that stand in one list among `models`, are runs of one method.
    """
    check_choice(device, precision)
    chosen, named = Protocol.named(protocol), name_models(_listed(models), _listed(names))
    if batch_size < 1:
        raise UserError(f"--batch-size must be at least 1, not {batch_size}.")
    sets = open_sets(_listed(data), _listed(data_names), split)
    sets = with_figure(sets, _listed(figure)) if out or figure else sets
    portable = functools.partial(
        PortableModel, device=device, precision=precision, realtime=realtime, strength=strength
    )
    entries = load_entries(named, sets, portable, trust_code)
    if strength != 1 and (folders := [entry.model for entry in entries if not entry.bundle]):
        raise UserError(f"--strength applies to models, and {folders[0]} holds finished results.")
    asked = metrics_named(_listed(metrics))
    extras = [metric for metric in asked if metric.name not in METRICS]
    finder = Detector(detector, device) if detector else None
    truths = _truths(finder, sets, _listed(boxes))
    if masker := Segmenter(segmenter, device) if segmenter else None:
        masker.check()
    if out:
        Location.of(out).check_writable()

    scored = []
    with cluster_scope():
        for number, each in enumerate(sets):
            contenders = [entry.contenders[number] for entry in entries]
            scorer = Scorer(contenders, chosen, extras, finder, masker, device)
            tasks = [each.items[n : n + batch_size] for n in range(0, len(each.items), batch_size)]
            needs = len(each.items), sample_files(each.found), None, workers, device
            batches = spread_models("Scoring", scorer, tasks, *needs)
            scored.append(report.collect(batches, each.names, groups_of(entries)))

    columns = [*(COLUMNS[name] for name in METRICS), *(metric.column for metric in extras)]
    columns += [COLUMNS["agreement"]] * bool(masker) + [COLUMNS["map"]] * bool(finder)
    parts = [
        _on_one_set(*each, entries, columns, chosen.name, len(sets) > 1)
        for each in zip(sets, scored, truths, strict=True)
    ]
    joined = {key: [item for part in parts for item in part[key]] for key in parts[0]}
    keys = [each["data_key"] for each in joined["sets"]]
    settings = {
        "data": ", ".join(each.location.uri for each in sets),
        "split": ", ".join(dict.fromkeys(each.split for each in sets)),
        "data_key": keys[0] if len(keys) == 1 else digest(keys),
        "protocol": chosen.name
        + "+realtime" * realtime
        + f"+strength{strength:g}" * (strength != 1),
        "protocol_description": chosen.description,
        "masked": sum(each["masked"] for each in joined["sets"]),
        "detector": detector,
        "segmenter": segmenter,
        "metrics": columns,
    }
    result = cast(Evaluated, settings | joined)
    files = report.report_files(result, scored, groups_of(entries), [m.name for m in asked])
    key = digest([settings, figure, [(e.model, e.name, e.version) for e in entries]])
    result |= _save(files, Location.of(out) if out else home() / "evaluations" / key)
    if track and any(entry.version for entry in entries):
        from raydehaze.tracking.evaluations import log_evaluation  # MLflow is slow to import.

        result["run_id"] = log_evaluation(result, files)
    return result


def _listed(given: Any) -> list[Any]:
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else list(given or ())


def _truths(finder: Detector | None, sets: Sequence[ImageSet], boxes: list[str]) -> list[_Truth]:
    if boxes and not (finder and len(boxes) == len(sets)):
        raise UserError("--boxes goes with --detector, once for each --data.")
    if not finder:
        return [{} for _ in sets]
    places = [Location.of(each) for each in boxes] or [each.location for each in sets]
    truths = [read_boxes(place, each.names) for place, each in zip(places, sets, strict=True)]
    for truth in truths:
        finder.require_labels(truth)
    return truths


def _on_one_set(
    own: ImageSet,
    images: list[Scored],
    truth: _Truth,
    entries: Sequence[Entry],
    columns: Sequence[Column],
    protocol: str,
    is_one_of_many: bool,
) -> dict[str, list[Any]]:
    """Its share of each list in the result."""
    metrics, groups = [column["name"] for column in columns], groups_of(entries)
    where: Record = {"data": own.location.uri}
    rows = [
        row | where | {"protocol": protocol} for row in rows_of(entries, images, metrics, truth)
    ]
    described = {
        "name": own.name,
        "split": own.split,
        "data_key": digest(sorted(image.content for image in images)),
        "images": len(images),
        "masked": sum(image.is_masked for image in images),
    }
    warnings = own.left_out() + warnings_of(rows, images, columns)
    return {
        "sets": [where | described],
        "results": rows,
        "summary": [comparison.over_seeds([rows[n] for n in g], metrics) for g in groups.values()],
        "comparisons": [gap | where for gap in comparison.compare(images, groups, metrics)],
        "warnings": [f"{own.name}: " * is_one_of_many + warning for warning in warnings],
    }


def _save(files: dict[str, bytes], folder: Location) -> Any:
    """Where each file is. A job with no lasting folder still has its log, and MLflow."""
    if folder.is_local and vanishes_with_job(Path(folder.path)):
        return dict.fromkeys(("out", *report.FILES))
    for name, data in files.items():
        (folder / name).write(data)
    places = {key: (folder / n).uri if n in files else None for key, n in report.FILES.items()}
    return {"out": folder.uri} | places
