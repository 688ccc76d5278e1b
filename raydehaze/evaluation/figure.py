"""A paper's figure: chosen images from each model, each above an enlarged crop."""

import io
import warnings
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from raydehaze.errors import legible
from raydehaze.evaluation.crops import Panel

_INCHES, _GAP, _TITLE, _CAPTION = 2.0, 0.04, 0.24, 0.2  # A panel's width, and what surrounds it.
_DPI, _FRAME = 200, "#e4002b"

type Row = Mapping[int, tuple[Panel, str]]  # By column, with its caption.


def figure_files(titles: Sequence[str], rows: Sequence[Row]) -> dict[str, bytes]:
    """By their endings."""
    shapes = [next(iter(row.values()))[0].whole.shape for row in rows]
    heights = [_INCHES * min(2, shape[0] / shape[1]) for shape in shapes]
    width = len(titles) * (_INCHES + _GAP) + _GAP
    height = _TITLE + sum(2 * each + _GAP + _CAPTION for each in heights)
    figure, top = Figure((width, height), _DPI), height - _TITLE

    def left_of(column: int) -> float:
        return _GAP + column * (_INCHES + _GAP)

    def write(text: str, column: int, y: float, size: int) -> None:
        place = (left_of(column) + _INCHES / 2) / width, y / height
        size = min(size, max(4, 250 // max(1, len(text))))  # So that it fits above its panel.
        figure.text(*place, legible(text), size=size, ha="center", va="center", parse_math=False)

    for column, title in enumerate(titles):
        write(title, column, height - _TITLE / 2, 11)
    for row, tall in zip(rows, heights, strict=True):
        for column, (panel, caption) in row.items():
            boxes = (
                (panel.whole, panel.box, top - tall),
                (panel.detail, (0, 0, 1, 1), top - 2 * tall - _GAP),
            )
            for pixels, (x, y, across, down), bottom in boxes:
                place = left_of(column) / width, bottom / height, _INCHES / width, tall / height
                axes = figure.add_axes(place)
                axes.imshow(pixels, extent=(0, 1, 1, 0), aspect=len(pixels) / pixels.shape[1])
                axes.add_patch(Rectangle((x, y), across, down, fill=False, color=_FRAME, lw=1.2))
                axes.set_axis_off()
            write(caption, column, top - 2 * tall - _GAP - _CAPTION / 2, 8)
        top -= 2 * tall + _GAP + _CAPTION
    files = {}
    # Publishers refuse the default, Type 3 fonts. A letter that the font lacks shows as a box.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings(action="ignore"):
        for ending in ("png", "pdf"):
            figure.savefig(file := io.BytesIO(), format=ending)
            files[ending] = file.getvalue()
    return files
