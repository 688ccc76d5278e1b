"""Image files to and from uint8 arrays, as a viewer shows them."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from raydehaze.errors import UserError

Pixels = NDArray[np.uint8]  # HxWxC

MOST_PIXELS = 100_000_000
FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".bmp": "BMP",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}
_SUFFIXES, _ARRAYS = tuple(FORMATS), (".npy", ".mat")
_LITTER = re.compile(r"(^|/)(\.|__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information)")
_TURNS = {  # By EXIF orientation.
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 1},
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"quality": 95},
}


def is_image(name: str) -> bool:
    """By its ending, leaving out hidden files and the folders that operating systems add."""
    return name.lower().endswith(_SUFFIXES) and not _LITTER.search(name)


def is_map(name: str) -> bool:
    """An image, or an array that could be a depth map or a mask."""
    return name.lower().endswith(_SUFFIXES + _ARRAYS) and not _LITTER.search(name)


def check_size(width: int, height: int, name: str) -> None:
    if not 0 < width * height <= MOST_PIXELS:
        raise UserError(f"{name} is {width}x{height}. Images may have 1 pixel to 100 megapixels.")


def to_pixels(image: Image.Image) -> Pixels:
    """Upright 8-bit RGB."""
    _refuse_floats(image)
    upright = _upright(image)
    if upright.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        grey = np.asarray(upright, np.float32) / 257
        upright = Image.fromarray(grey.round().clip(0, 255).astype(np.uint8))
    return np.asarray(upright if upright.mode == "RGB" else upright.convert("RGB"))


def _refuse_floats(image: Image.Image) -> None:
    if image.mode == "F":
        raise UserError(
            "its pixels are floating point, with no fixed range; save it as 8 or 16 bit"
        )


def with_pixels(original: Image.Image, pixels: Pixels) -> Image.Image:
    """New upright pixels, with the original's alpha, and its colour profile if that is for RGB."""
    image = Image.fromarray(pixels)
    if original.has_transparency_data:
        image.putalpha(_upright(original).convert("RGBA").getchannel("A"))
    if (profile := original.info.get("icc_profile")) and profile[16:20] == b"RGB ":
        image.info["icc_profile"] = profile
    return image


def _upright(image: Image.Image) -> Image.Image:
    """Not `exif_transpose`, which rewrites every tag, and so fails on any that is malformed."""
    turn = _TURNS.get(_exif(image, ExifTags.Base.Orientation))
    return image if turn is None else image.transpose(turn)


def _exif(image: Image.Image, tag: int, part: int | None = None) -> Any:
    """As viewers do, it ignores metadata that cannot be read."""
    image.load()
    try:
        exif = image.getexif()
        return (exif.get_ifd(part) if part else exif).get(tag)
    except (SyntaxError, ValueError, TypeError, struct.error):
        return None


def load_image(data: bytes, name: str) -> Image.Image:
    with _opened(data, name) as image:
        _refuse_floats(image)
        image.load()
        return image


def decode(data: bytes, name: str) -> Pixels:
    """`name` only labels errors: the content decides the format."""
    with _opened(data, name) as image:
        return to_pixels(image)


def time_taken(image: Image.Image) -> datetime | None:
    text = _exif(image, ExifTags.Base.DateTimeOriginal, ExifTags.IFD.Exif)
    try:
        return datetime.strptime(text, "%Y:%m:%d %H:%M:%S")
    except (ValueError, TypeError):
        return None


def decode_map(data: bytes, name: str) -> NDArray[np.float32]:
    """A map of measurements, such as depth, as HxW at the file's full precision."""
    if name.lower().endswith(_ARRAYS):
        values = _decode_array(data, name)
    else:
        with _opened(data, name) as image:
            values = np.asarray(_upright(image).convert("F"))
    if not np.isfinite(values).all():
        raise UserError(f"Cannot read {name}: it holds values that are not finite")
    return values


def _decode_array(data: bytes, name: str) -> NDArray[np.float32]:
    from scipy.io.matlab import MatReadError, loadmat  # Loading a bundle must not need SciPy.

    try:
        if name.lower().endswith(".npy"):
            arrays = [np.load(io.BytesIO(data), allow_pickle=False)]
        else:
            arrays = [a for key, a in loadmat(io.BytesIO(data)).items() if not key.startswith("__")]
        if len(arrays) != 1 or np.squeeze(arrays[0]).ndim != 2:
            raise ValueError("it must hold one array, of rows and columns")
        return np.squeeze(arrays[0]).astype(np.float32)
    except (ValueError, TypeError, EOFError, OSError, NotImplementedError, MatReadError) as error:
        raise UserError(f"Cannot read {name}: {error}") from None


@contextmanager
def _opened(data: bytes, name: str) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=sorted(set(FORMATS.values())))
        check_size(*image.size, "it")
        yield image
    except Image.UnidentifiedImageError:
        raise UserError(f"Cannot read {name}: it is not an image") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read {name}: {error}") from None


def format_of(name: str) -> str:
    if (suffix := PurePosixPath(name).suffix.lower()) not in FORMATS:
        raise UserError(f"{name} must end in one of {', '.join(FORMATS)}.")
    return FORMATS[suffix]


def encode(picture: Pixels | Image.Image, name: str) -> bytes:
    """A file in the format that `name` ends in, with what that can hold of alpha and a profile."""
    buffer, file_format = io.BytesIO(), format_of(name)
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    options = _SAVE_OPTIONS.get(file_format, {}) | {"icc_profile": image.info.get("icc_profile")}
    if file_format == "JPEG" and image.mode == "RGBA":
        image = image.convert("RGB")
    try:
        image.save(buffer, file_format, **options)
    except (OSError, ValueError) as error:  # Such as a side too long for the format.
        raise UserError(f"Cannot write {name}: {error}") from None
    return buffer.getvalue()
