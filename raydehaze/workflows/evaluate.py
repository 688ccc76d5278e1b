"""`evaluate`: the scores of several models on the same images, and their report."""

import functools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from raydehaze.cluster.spread import spread_models
from raydehaze.data.dataset import SPLITS, DatasetRef, Pair, open_dataset, read_dataset_manifest
from raydehaze.data.loading import read_match
from raydehaze.data.report import orphan_warnings, swap_warnings
from raydehaze.data.sources import Source
from raydehaze.errors import UserError, abridge, suggest
from raydehaze.evaluation import comparison, report
from raydehaze.evaluation.boxes import Box, average_precisions, read_boxes
from raydehaze.evaluation.cost import count_macs, count_parameters
from raydehaze.evaluation.detection import Detector
from raydehaze.evaluation.harm import why_worse_than_input
from raydehaze.evaluation.outputs import OutputFolder
from raydehaze.evaluation.protocols import Protocol
from raydehaze.evaluation.scoring import Contender, Item, Scored, Scorer
from raydehaze.imaging.appearance import find_likeness
from raydehaze.imaging.files import Pixels
from raydehaze.inference.compute import check_choice
from raydehaze.inference.portable import PortableModel
from raydehaze.loading import BUILT_IN, is_registered, load_bundle, pinned
from raydehaze.results import Evaluated
from raydehaze.runs.datasets import find_data, sample_files
from raydehaze.storage.location import MANIFEST, Location, digest, home, vanishes_with_job


def evaluate(
    models: Sequence[str],
    data: str,
    *,
    split: str | None = None,
    protocol: str = "rgb",
    names: Sequence[str] = (),
    out: str | None = None,
    detector: str | None = None,
    boxes: str | None = None,
    track: bool = True,
    workers: int | None = None,
    batch_size: int = 2,
    realtime: bool = False,
    strength: float = 1.0,
    device: str = "auto",
    precision: str = "auto",
    trust_code: bool = False,
) -> Evaluated:
    """Score the test split if the data has one, and otherwise every image."""
    check_choice(device, precision)
    chosen, location, labels = Protocol.named(protocol), Location.of(data), list(names or models)
    if len(labels) != len(models) or not models or batch_size < 1:
        raise UserError(
            "Give a model or more, a --name for each or none, and a batch of 1 or more."
        )
    found = find_data(location)
    split, items = _select(found, location, split)
    image_names = [item.name for item in items]
    versions = [pinned(model) if is_registered(model) else None for model in models]
    contenders: list[Contender] = [
        _results_folder(model, image_names, strength)
        or PortableModel(
            load_bundle(version or model, trust_code), device, precision, realtime, strength
        )
        for model, version in zip(models, versions, strict=True)
    ]
    finder = Detector(detector, device) if detector else None
    truth = read_boxes(Location.of(boxes or data), image_names) if finder else {}
    if finder:
        finder.require_labels(truth)
    if out:
        Location.of(out).check_writable()

    tasks = [items[start : start + batch_size] for start in range(0, len(items), batch_size)]
    scorer, examples = Scorer(contenders, chosen, finder), report.examples_among(image_names)
    batches = spread_models(
        "Scoring", scorer, tasks, len(items), sample_files(found), None, workers, device
    )
    images = report.collect(batches, examples)
    rows = [
        {"model": model, "name": label, "version": version, "protocol": chosen.name}
        | _row(images, number, contenders[number], truth)
        for number, (model, label, version) in enumerate(zip(models, labels, versions, strict=True))
    ]
    _add_unseen_scores(rows, images)
    swapped = [image.name for image in images if image.is_swapped]
    result: Evaluated = {
        "data": location.uri,
        "split": split,
        "data_key": digest(sorted(image.content for image in images)),
        "protocol": chosen.name
        + "+realtime" * realtime
        + f"+strength{strength:g}" * (strength != 1),
        "protocol_description": chosen.description,
        "masked": sum(image.is_masked for image in images),
        "detector": detector,
        "results": rows,
        "comparisons": comparison.compare(images, labels),
        "warnings": _left_out(found) + swap_warnings(swapped) + _warnings(rows),
    }
    files = report.report_files(result, images, examples)
    key = digest([result["data_key"], result["protocol"], labels, versions])
    folder = Location.of(out) if out else home() / "evaluations" / key
    result["out"], result["report"], result["table"] = _save(files, folder)
    if track and any(versions):
        from raydehaze.tracking.evaluations import log_evaluation  # MLflow is slow to import.

        result["run_id"] = log_evaluation(result, files)
    return result


def _select(
    data: DatasetRef | Source, location: Location, split: str | None
) -> tuple[str, list[Item]]:
    if split not in (None, "all", *SPLITS):
        raise UserError(f"There is no split '{split}'. {suggest(str(split), ['all', *SPLITS])}")
    if isinstance(data, DatasetRef):
        pairs = open_dataset(data).pairs
        found = [(p.split, Item(p.hazy, functools.partial(_read_pair, data, p))) for p in pairs]
    else:
        found = [
            (
                (match.split or "train") if match.clear else "test",
                Item(match.hazy, functools.partial(read_match, match, data.files_of([match]))),
            )
            for match in data.pairing.matches
        ]
    split = split or ("test" if any(part == "test" for part, _ in found) else "all")
    if not (items := [item for part, item in found if split in ("all", part)]):
        raise UserError(f"{location} has no {split} pairs. `prepare` makes a validation split.")
    return split, items


def _read_pair(dataset: DatasetRef, pair: Pair) -> dict[str, Pixels]:
    return open_dataset(dataset).read(pair, ("hazy", "clear", "mask"))


def _results_folder(model: str, names: list[str], strength: float) -> OutputFolder | None:
    if model not in BUILT_IN and not is_registered(model):
        folder = Location.of(model)
        if not folder.is_file() and not (folder / MANIFEST).is_file() and folder.children():
            if strength != 1:
                raise UserError(
                    f"--strength applies to models, and {model} holds finished results."
                )
            return OutputFolder.matching(folder, names)
    return None


def _row(
    images: list[Scored], number: int, contender: Contender, truth: dict[str, list[Box]]
) -> dict[str, Any]:
    row: dict[str, Any] = comparison.summarise(images, number) | {
        "by_density": comparison.by_density(images, number)
    }
    row |= dict.fromkeys(("parameters", "macs", "latency", "seen"))
    if isinstance(contender, PortableModel):
        bundle = contender.bundle
        row["latency"] = statistics.median(image.seconds[number] for image in images)
        row["parameters"] = count_parameters(bundle.model)
        row["macs"] = count_macs(bundle.model.cpu())["macs"] if row["parameters"] else 0
        if bundle.scenes is not None:
            trained_on = np.array(bundle.scenes, np.int64)
            seen = (i for i in images if find_likeness(i.signature, trained_on) is not None)
            row["seen"] = [image.name for image in seen]
    if truth:
        found = [image.detections[number] for image in images]
        row["ap"] = average_precisions([truth[image.name] for image in images], found)
        row["map"] = statistics.mean(row["ap"].values())
    return row


def _add_unseen_scores(rows: list[dict[str, Any]], images: list[Scored]) -> None:
    """Where some images were trained on, the scores on those that no model was."""
    seen = {name for row in rows for name in row["seen"] or []}
    fair = [image for image in images if image.name not in seen]
    for number, row in enumerate(rows):
        row["unseen"] = comparison.summarise(fair, number) if seen and fair else None


def _left_out(data: DatasetRef | Source) -> list[str]:
    """A partial download would otherwise give a wrong benchmark mean without a word."""
    if isinstance(data, Source):
        return [*orphan_warnings(data.pairing.orphans), *data.notes]
    manifest = read_dataset_manifest(data.folder)
    skipped = [f"Skipped: {abridge(manifest['skipped'], 3)}"] if manifest["skipped"] else []
    return orphan_warnings(manifest["orphans"]) + skipped


def _warnings(rows: list[dict[str, Any]]) -> list[str]:
    lines = [
        f"{row['name']} was trained on the scenes of {len(seen)} of these images, so its scores "
        f"are too good: {abridge(seen, 10)}"
        for row in rows
        if (seen := row["seen"])
    ]
    lines += [
        f"{row['name']} is worse than its input: {reason}."
        for row in rows
        if (reason := why_worse_than_input(row))
    ]
    if comparison.winners(rows).get("fade") == []:
        lines.append("The lowest FADE is also a darker picture. FADE rewards that: judge by eye.")
    lines += [
        f"{len(names)} image(s) are too small or too flat for {metric.upper()}, and are left out "
        f"of its mean: {abridge(names, 3)}"
        for row in rows
        for metric, names in row["left_out"].items()
    ]
    return list(dict.fromkeys(lines))


def _save(files: dict[str, bytes], folder: Location) -> tuple[str | None, ...]:
    """A job with no lasting folder still has its scores in its log, and in MLflow."""
    if folder.is_local and vanishes_with_job(Path(folder.path)):
        return None, None, None
    for name, data in files.items():
        (folder / name).write(data)
    return folder.uri, (folder / report.PAGE).uri, (folder / report.TABLE).uri
