"""Each model's row on one set, and the warnings that go with those rows."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from raydehaze.data.report import swap_warnings
from raydehaze.errors import abridge
from raydehaze.evaluation import comparison
from raydehaze.evaluation.boxes import Box, average_precisions
from raydehaze.evaluation.harm import why_worse_than_input
from raydehaze.evaluation.metrics import METRICS
from raydehaze.evaluation.scoring import Scored
from raydehaze.imaging.appearance import find_likeness
from raydehaze.leaderboard.entries import Entry
from raydehaze.results import Column, Record


def rows_of(
    entries: Sequence[Entry],
    images: Sequence[Scored],
    metrics: Sequence[str],
    truth: Mapping[str, list[Box]],
) -> list[Record]:
    rows = [_row(entry, number, images, metrics, truth) for number, entry in enumerate(entries)]
    # Where some images were trained on, `unseen` has the scores on those that no model was.
    seen = {name for row in rows for name in row["seen"] or []}
    fair = [image for image in images if image.name not in seen]
    for number, row in enumerate(rows):
        row["unseen"] = comparison.summarise(fair, number, metrics) if seen and fair else None
    return rows


def _row(
    entry: Entry,
    number: int,
    images: Sequence[Scored],
    metrics: Sequence[str],
    truth: Mapping[str, list[Box]],
) -> Record:
    row: Record = {key: getattr(entry, key) for key in ("model", "name", "label", "version")}
    row |= comparison.summarise(images, number, metrics) | entry.cost
    row |= {"by_density": comparison.by_density(images, number, metrics)}
    row |= {"latency": None, "seen": None}
    if bundle := entry.bundle:
        row["latency"] = statistics.median(image.seconds[number] for image in images)
        if bundle.scenes is not None:
            trained_on = np.array(bundle.scenes, np.int64)
            seen = (i for i in images if find_likeness(i.signature, trained_on) is not None)
            row["seen"] = [image.name for image in seen]
    if truth:
        found = [image.detections[number] for image in images]
        row["ap"] = average_precisions([truth[image.name] for image in images], found)
        row["map"] = statistics.mean(row["ap"].values())
    return row


def warnings_of(
    rows: Sequence[Record], images: Sequence[Scored], columns: Sequence[Column]
) -> list[str]:
    lines = swap_warnings([image.name for image in images if image.is_swapped])
    lines += [
        f"{row['name']} was trained on the scenes of {len(seen)} of these images, so its scores "
        f"are too good: {abridge(seen, 10)}"
        for row in rows
        if (seen := row["seen"])
    ]
    lines += [
        f"{row['label']} is worse than its input: {reason}."
        for row in rows
        if (reason := why_worse_than_input(row))
    ]
    if comparison.winners(rows, columns).get("fade") == []:
        lines.append("The lowest FADE is also a darker picture. FADE rewards that: judge by eye.")
    for column in columns:
        name, title = column["name"], column["title"]
        lines += [
            f"{len(names)} image(s) are too small or too flat for {title}, and are left out of its "
            f"mean: {abridge(names, 3)}"
            for row in rows
            if (names := row["left_out"].get(name))
        ]
        if name not in METRICS and rows[0][name] is None and name not in rows[0]["left_out"]:
            lines.append(f"{title} needs clear images, and these have none.")
        elif name not in METRICS and any(image.is_masked for image in images):
            lines.append(f"{title} is taken over whole images. Only PSNR and SSIM follow masks.")
    return list(dict.fromkeys(lines))
