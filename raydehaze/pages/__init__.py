"""What people open in a browser or a spreadsheet. Users' text stays text in both."""

import base64
import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
from PIL import Image

from raydehaze.errors import legible
from raydehaze.imaging.files import Pixels

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def render_page(template: str, /, **values: Any) -> str:
    """One self-contained HTML file."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return legible(environment.get_template(f"{template}.html").render(values))


def picture_uri(pixels: Pixels) -> str:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def spreadsheet(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    """A CSV file. Text that a spreadsheet would run as a formula gets an apostrophe first."""

    def cell(value: Any) -> Any:
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
        )

    writer = csv.writer(text := io.StringIO())
    writer.writerows([columns, *([cell(row.get(name)) for name in columns] for row in rows)])
    return legible(text.getvalue()).encode("utf-8-sig")  # Without the mark, Excel misreads accents.
