"""`curate`: pairs from a fixed camera, and the reason for each frame that is left out."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from raydehaze.cluster.scope import cluster_scope
from raydehaze.cluster.spread import spread
from raydehaze.config.curation import Limits
from raydehaze.data import curation
from raydehaze.data.curation import Frame
from raydehaze.data.listing import find_files, refuse_archive
from raydehaze.data.stills import Still, stills_of
from raydehaze.data.timestamps import camera_of
from raydehaze.errors import UserError, legible
from raydehaze.imaging.appearance import GRADES, grade
from raydehaze.imaging.files import decode, encode, is_image
from raydehaze.imaging.video import is_video
from raydehaze.pages import spreadsheet
from raydehaze.progress import console
from raydehaze.results import Curated
from raydehaze.storage.location import Location, digest
from raydehaze.storage.outputs import check_output, reserve_output

_TABLE, _STILLS = "curation.csv", ".stills"
_COLUMNS = (
    "frame",
    "outcome",
    "reason",
    "time",
    "reference",
    "down",
    "right",
    "density",
    "grade",
    "file",
)
_FRAMES_WORTH_RAY, _CALLS_A_TASK = 5000, 8


def curate(
    frames: str,
    out: str,
    *,
    max_hours: float = Limits.hours,
    max_shift: float = Limits.shift,
    max_moved: float = Limits.moved,
) -> Curated:
    root, folder = Location.of(frames), Location.of(out)
    limits = Limits(max_hours, max_shift, max_moved)
    if not (max_hours > 0 and 0 <= max_shift < 0.25 and 0 <= max_moved <= 1):
        raise UserError("--max-hours must be above 0, --max-shift below 0.25, --max-moved 0 to 1.")
    if root.is_file() and not is_image(root.name):
        refuse_archive(root)
        sources = {root.name: root}
    else:
        found = find_files(root, lambda name: is_image(name) or is_video(name), "frames or videos")
        sources = {file.name: root / file.name for file in found.files}
        for note in found.notes():
            console.print(note)
    check_output(folder, [root])
    stills = [Still(legible(name), file) for name, file in sources.items() if is_image(name)]
    scratch = folder / _STILLS
    videos = [(file, n, scratch / digest(n)) for n, file in sources.items() if not is_image(n)]

    def each(label: str, work: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        tasks = [calls[i : i + _CALLS_A_TASK] for i in range(0, len(calls), _CALLS_A_TASK)]
        results = spread(
            label,
            functools.partial(_call_all, work),
            tasks,
            is_large=len(stills) > _FRAMES_WORTH_RAY,
            reads=[next(iter(sources.values()))],
            writes=folder,
        )
        return [result for part in results for result in part]

    with cluster_scope(), ExitStack() as stack:
        stack.callback(scratch.delete)
        stills += itertools.chain(*each("Decoding", stills_of, videos)) if videos else []
        read = each("Reading", curation.read_frame, [(still,) for still in stills])
        chosen = list(curation.choose_references(read, limits))
        judged = each("Pairing", curation.pair_frame, [(limits, *c) for c in chosen if c[1]])
        judged += [frame for frame, references in chosen if not references]
        judged.sort(key=lambda frame: frame.name)
        files, crops = _plan_files(judged)
        reserve_output(folder, [_TABLE, *files.values()])
        places = {still.name: still.file for still in stills}
        each("Writing", _write, [(places[n], folder / files[n], *crops[n]) for n in files])
    rows = [_row(frame, files.get(frame.name)) for frame in judged]
    (folder / _TABLE).write(spreadsheet(_COLUMNS, rows))
    grades = Counter(row.get("grade") for row in rows)
    reasons = (row["reason"].partition(":")[0] for row in rows if row["outcome"] == "dropped")
    return {
        "out": folder.uri,
        "pairs": sum(frame.outcome == "paired" for frame in judged),
        "references": sum(row["outcome"] == "reference" for row in rows),
        "grades": {name: grades[name] for name in GRADES},
        "dropped": dict(Counter(reasons).most_common()),
        "table": (folder / _TABLE).uri,
        "frames": rows,
    }


def _call_all(work: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    return [work(*arguments) for arguments in calls]


def _plan_files(frames: list[Frame]) -> tuple[dict[str, str], dict[str, Any]]:
    """Each kept frame's file and crop. A reference has one crop, so its pairs stay one scene."""
    groups: dict[Frame, list[Frame]] = {}
    for frame in frames:
        if frame.outcome == "paired" and frame.reference:
            groups.setdefault(frame.reference, []).append(frame)
    files, crops = {}, dict[str, Any]()
    for number, (reference, members) in enumerate(groups.items()):
        camera, area = (
            PurePosixPath(camera_of(reference.name, reference.time)),
            curation.common_area(members),
        )
        key = f"{reference.time:%Y%m%dT%H%M}.{number}"
        files[reference.name], crops[reference.name] = f"{camera / 'clear' / key}.png", (area, None)
        for place, frame in enumerate(members):
            path = (
                camera / "hazy" / grade(frame.density) / f"{key}_{frame.time:%dT%H%M}.{place}.png"
            )
            files[frame.name], crops[frame.name] = path.as_posix(), (area, frame)
    return files, crops


def _write(source: Location, target: Location, area: Any, frame: Frame | None) -> None:
    target.write(encode(curation.cut(decode(source.read(), source.uri), area, frame), target.name))


def _row(frame: Frame, file: str | None) -> dict[str, Any]:
    if frame.outcome == "reference" and not file:
        frame = frame.dropped("clear: no hazy frame pairs with it")
    row: dict[str, Any] = {"frame": frame.name, "outcome": frame.outcome, "reason": frame.reason}
    row |= {"time": frame.time.isoformat(" ") if frame.time > datetime.min else None, "file": file}
    if frame.reference:
        row |= {"reference": frame.reference.name}
        row |= {"down": round(frame.down, 2), "right": round(frame.right, 2)}
    if frame.outcome == "paired":
        row |= {"density": round(frame.density, 3), "grade": grade(frame.density)}
    return row
