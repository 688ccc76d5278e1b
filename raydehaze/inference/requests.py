"""Answers an image in the form that it came in: an array, a PIL image, a file's bytes or base64."""

import base64
import binascii
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from raydehaze.errors import UserError, suggest
from raydehaze.imaging.files import FORMATS, read_picture, write_picture

_MOST_IMAGES = 256

type _Change = Callable[[Any, str], Any]  # Of an image, and what errors call it.


def answer(request: Any, dehaze: Callable[[Any], Any], file_format: str = "png") -> Any:
    """Many give a list. A file is answered as one of `file_format`: an ending, or `same`."""
    wanted = file_format.lower().removeprefix(".")
    if wanted not in (known := ["same", *(ending[1:] for ending in FORMATS)]):
        raise UserError(f"There is no format '{file_format}'. {suggest(wanted, known)}")

    def change(image: Any, name: str) -> Any:
        if not isinstance(image, bytes):
            return dehaze(image)
        hazy = read_picture(image, name)
        own = next((ending for ending, kind in FORMATS.items() if kind == hazy.format), ".png")
        return write_picture(dehaze(hazy), "clear" + (own if wanted == "same" else f".{wanted}"))[0]

    return _answer(request, change)


def _answer(request: Any, dehaze: _Change) -> Any:
    if isinstance(request, np.ndarray) and request.dtype.kind in "USO":  # How JSON's text arrives.
        request = request.tolist()
    if hasattr(request, "columns"):  # A table, from pandas.
        request = request.to_dict("list")
    if isinstance(request, dict) and len(request) == 1:
        return _answer(next(iter(request.values())), dehaze)
    if isinstance(request, np.ndarray) and request.ndim == 4:
        return np.stack(_answer_each(request, dehaze))
    if isinstance(request, list | tuple):
        return _answer_each(request, dehaze)
    return _answer_one(request, dehaze, "the image")


def _answer_each(images: Any, dehaze: _Change) -> list[Any]:
    if not 0 < len(images) <= _MOST_IMAGES:
        raise UserError(f"Give 1 to {_MOST_IMAGES} images at once, not {len(images)}.")
    return [_answer_one(image, dehaze, f"image {n}") for n, image in enumerate(images, 1)]


def _answer_one(image: Any, dehaze: _Change, name: str) -> Any:
    if isinstance(image, str):
        try:
            file = base64.b64decode("".join(image.rpartition("base64,")[2].split()), validate=True)
        except (binascii.Error, ValueError):
            raise UserError(f"Cannot read {name}: it is text, but not base64.") from None
        return base64.b64encode(_answer_one(file, dehaze, name)).decode()
    if isinstance(image, bytes | bytearray):
        return dehaze(bytes(image), name)
    if isinstance(image, np.ndarray) and image.dtype.kind == "i" and image.size:  # JSON's numbers.
        image = image.astype(np.uint8) if 0 <= image.min() <= image.max() <= 255 else image
    if not isinstance(image, np.ndarray | Image.Image):
        raise UserError(
            f"Give {name} as base64, bytes, a PIL image or a uint8 HxWx3 array, not as "
            f"{type(image).__name__}."
        )
    return dehaze(image, name)
