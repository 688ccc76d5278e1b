"""Labelled boxes: Pascal VOC files, and mAP at IoU 0.5, as in SGDN's Table 7."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from raydehaze.data.sidecars import match_sidecars
from raydehaze.errors import UserError
from raydehaze.extras import import_extra
from raydehaze.storage.location import Location, is_hidden

_COCO_NAMES = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}


@dataclass(frozen=True)
class Box:
    label: str
    corners: Sequence[float]  # Left, top, right and bottom, in pixels from 0.
    score: float = 1.0
    is_difficult: bool = False  # Neither finding it nor missing it counts.


def common_name(label: str) -> str:
    return _COCO_NAMES.get(label := label.strip().lower(), label)


def read_boxes(folder: Location, names: Sequence[str]) -> dict[str, list[Box]]:
    """From a Pascal VOC file for each image, anywhere beneath the folder."""
    files = [
        f.name for f in folder.files() if f.name.lower().endswith(".xml") and not is_hidden(f.name)
    ]
    found = match_sidecars(names, files, f"{folder} (for --boxes)")
    return {name: _read_voc(folder / file) for name, file in found.items()}


def _read_voc(file: Location) -> list[Box]:
    try:
        boxes = []
        for each in ElementTree.fromstring(file.read()).findall("object"):
            keys = ("xmin", "ymin", "xmax", "ymax")
            left, top, right, bottom = (float(each.findtext(f"bndbox/{key}", "")) for key in keys)
            is_difficult = each.findtext("difficult", "").strip() == "1"
            corners = left - 1, top - 1, right, bottom  # VOC counts from 1, and includes both ends.
            boxes.append(Box(common_name(each.findtext("name", "")), corners, 1, is_difficult))
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(f"{file} is not a Pascal VOC annotation: {error}") from None
    return boxes


def average_precisions(truth: Sequence[list[Box]], found: Sequence[list[Box]]) -> dict[str, float]:
    """By class, from pycocotools. Both have an entry for each image."""
    labels = sorted({box.label for boxes in truth for box in boxes if not box.is_difficult})
    if not labels:
        raise UserError("The annotations hold no boxes.")
    with contextlib.redirect_stdout(io.StringIO()):
        sets = (_as_coco(each, labels) for each in (truth, found))
        evaluation = import_extra("pycocotools.cocoeval", "detection").COCOeval(*sets, "bbox")
        settings = evaluation.params
        settings.iouThrs, settings.maxDets = settings.iouThrs[:1], [100]
        settings.areaRng, settings.areaRngLbl = settings.areaRng[:1], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
    precisions = evaluation.eval["precision"][0, :, :, 0, 0].mean(0)
    return dict(zip(labels, precisions.tolist(), strict=True))


def _as_coco(images: Sequence[list[Box]], labels: list[str]) -> Any:
    annotations: list[dict[str, Any]] = []
    for number, boxes in enumerate(images):
        for box in (box for box in boxes if box.label in labels):
            left, top, right, bottom = box.corners
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": labels.index(box.label),
                    "bbox": [left, top, right - left, bottom - top],
                    "area": (right - left) * (bottom - top),
                    "iscrowd": int(box.is_difficult),
                    "score": box.score,
                }
            )
    coco = import_extra("pycocotools.coco", "detection").COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": number} for number in range(len(labels))],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
