"""The part of an image that the figure enlarges."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from raydehaze.errors import UserError, abridge
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import shrink, small_grey

ENLARGEMENT = 4
_PANEL_SIDE, _SEARCH_SIDE = 1000, 128

type Box = tuple[int, int, int, int]  # Left, top, width and height.


@dataclass(frozen=True)
class Crop:
    centre: tuple[int, int] | None = None  # In pixels. By default, where the detail is.


@dataclass(frozen=True)
class Panel:
    whole: Pixels
    detail: Pixels
    box: tuple[float, ...]  # A `Box`, in shares of the image's sides.


def parse_choice(text: str, names: Sequence[str]) -> tuple[str, Crop] | None:
    """`NAME` or `NAME@X,Y`, where NAME may lack its folders and ending. None if none fits."""
    placed = re.fullmatch(r"(.+)@(\d+), ?(\d+)", text)
    wanted = placed[1] if placed else text
    fits = re.compile(rf"(.*/)?{re.escape(wanted)}(\.\w+)?").fullmatch
    if len(found := [wanted] if wanted in names else list(filter(fits, names))) > 1:
        raise UserError(f"--figure {wanted} could be any of {abridge(found)}.")
    return (found[0], Crop((int(placed[2]), int(placed[3])) if placed else None)) if found else None


def choose_crop(crop: Crop, image: Pixels, name: str) -> Box:
    rows, columns = image.shape[:2]
    height, width = (max(1, side // ENLARGEMENT) for side in (rows, columns))
    x, y = crop.centre or _busiest_place(image)
    if x >= columns or y >= rows:
        raise UserError(f"--figure puts a crop at {x},{y}, and {name} is {columns}x{rows}.")
    left, top = min(max(0, x - width // 2), columns - width), max(0, y - height // 2)
    return left, min(top, rows - height), width, height


def _busiest_place(image: Pixels) -> tuple[int, int]:
    grey = small_grey(image, _SEARCH_SIDE)
    edges = np.abs(grey - np.roll(grey, 1, 0))[1:, 1:] + np.abs(grey - np.roll(grey, 1, 1))[1:, 1:]
    if not edges.size:
        return 0, 0
    window = np.maximum(1, np.array(edges.shape) // ENLARGEMENT)
    sums = sliding_window_view(edges, tuple(window)).sum((2, 3))
    centre = np.array(np.unravel_index(sums.argmax(), sums.shape)) + window / 2
    y, x = (centre / grey.shape * image.shape[:2]).astype(int).tolist()
    return x, y


def panel_of(image: Pixels, box: Box) -> Panel:
    left, top, width, height = box
    detail = image[top : top + height, left : left + width].copy()
    shares = tuple(np.divide(box, 2 * image.shape[1::-1]).tolist())
    return Panel(shrink(image, _PANEL_SIDE), shrink(detail, _PANEL_SIDE), shares)
