"""Image files: which names are images, and their bytes to and from pictures."""

import functools
import importlib.util
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raydehaze.errors import UserError
from raydehaze.extras import import_extra
from raydehaze.imaging.formats import pillow
from raydehaze.imaging.formats.conversion import fitted
from raydehaze.imaging.picture import IS_RAW, Frame, Picture
from raydehaze.imaging.picture import Pixels as Pixels

FORMATS = {
    ".png": "PNG",
    **dict.fromkeys((".jpg", ".jpeg", ".jfif", ".jpe"), "JPEG"),
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    ".webp": "WEBP",
    ".avif": "AVIF",
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIF"),
    ".gif": "GIF",
    ".bmp": "BMP",
}
_SUFFIXES, _ARRAYS = tuple(FORMATS), (".npy", ".mat")
_RAW = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw")
_OTHERS = (".jp2", ".jxl", ".exr", ".hdr", ".psd", ".ppm", ".pgm", ".tga")
_LITTER = re.compile(
    r"(^|/)(\.|__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|Thumbs\.db|desktop\.ini)"
)


def is_litter(name: str) -> bool:
    """Hidden, or added by an operating system."""
    return bool(_LITTER.search(name))


def is_image(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not is_litter(name)


def is_photo(name: str) -> bool:
    """An image that could be data. A GIF among those is an illustration."""
    return is_image(name) and _suffix(name) != ".gif"


def is_map(name: str) -> bool:
    """A photo, or an array that could be a depth map or a mask."""
    return is_photo(name) or (name.lower().endswith(_ARRAYS) and not is_litter(name))


def why_unsupported(name: str) -> str | None:
    """For a picture of a kind that is not read."""
    if name.lower().endswith(_RAW):
        return IS_RAW
    is_other = name.lower().endswith(_OTHERS)
    return "its format is not supported. Save it as TIFF or PNG" if is_other else None


def read_picture(data: bytes, name: str) -> Picture:
    """The content decides the format. `name` labels errors, and tells a raw file from a TIFF."""
    with _failing_as(f"Cannot read {name}"):
        if name.lower().endswith(_RAW):  # Decoders would give its small preview.
            raise UserError(IS_RAW)
        if picture := _read(data, ["PNG", "JPEG", "WEBP", "GIF", "BMP", "AVIF"]):
            return picture
        from raydehaze.imaging.formats import tiff  # Photos need not wait for its import.

        if picture := tiff.read(data):
            return picture
        if FORMATS.get(_suffix(name)) == "HEIF" or importlib.util.find_spec("pillow_heif"):
            _add_heif()
            picture = _read(data, ["HEIF"])
        if not picture:
            unknown = "it is not an image, or it is damaged" if data else "it is empty"
            raise UserError(why_unsupported(name) or unknown)
        return picture


def _read(data: bytes, formats: list[str]) -> Picture | None:
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
    except Image.UnidentifiedImageError:
        return None
    return pillow.read(image, data)


def read_frame(data: bytes, name: str) -> Frame:
    """For data, in which a file is one picture."""
    first, *others = (frame for frame in read_picture(data, name).frames if frame.colours)
    if others:
        raise UserError(f"Cannot use {name}: it has {1 + len(others)} frames. Save each by itself")
    return first


def decode(data: bytes, name: str) -> Pixels:
    """Upright 8-bit RGB, as a viewer shows it."""
    return read_frame(data, name).pixels()


def decode_map(data: bytes, name: str) -> NDArray[np.float32]:
    """A map of measurements, such as depth, as HxW at the file's full precision."""
    if name.lower().endswith(_ARRAYS):
        values = _decode_array(data, name)
    elif (frame := read_picture(data, name).frames[0]).colours == 3:
        values = np.asarray(Image.fromarray(frame.pixels()).convert("F"))
    else:
        values = frame.samples[..., 0].astype(np.float32)
        values = frame.black - values if frame.black > frame.white else values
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


def format_of(name: str) -> str:
    if _suffix(name) not in FORMATS:
        raise UserError(f"{name} must end in one of {', '.join(FORMATS)}.")
    if FORMATS[_suffix(name)] == "HEIF":
        _add_heif()
    return FORMATS[_suffix(name)]


def write_picture(picture: Picture, name: str) -> tuple[bytes, list[str]]:
    """A file in the format that `name` ends in, and notes on what it lacks of the picture."""
    kind = format_of(name)
    with _failing_as(f"Cannot write {name}"):
        fitting, lost = fitted(picture, kind)
        notes = [*picture.notes, *[f"{kind} is written without {', '.join(lost)}"] * bool(lost)]
        if (first := picture.frames[0]).is_partly_filled:
            notes.append(f"Its values are taken to reach {max(first.black, first.white):.10g}")
        if kind != "TIFF":
            return pillow.write(fitting, kind), notes
        from raydehaze.imaging.formats import tiff

        return tiff.write(fitting), notes


def plain_picture(*frames: Pixels) -> Picture:
    return Picture(
        [Frame(each, 3 if each.shape[2] == 3 else 1) for each in map(np.atleast_3d, frames)]
    )


def encode(pixels: Pixels, name: str) -> bytes:
    return write_picture(plain_picture(pixels), name)[0]


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


@functools.cache
def _add_heif() -> None:
    import_extra("pillow_heif", "heic").register_heif_opener()


@contextmanager
def _failing_as(action: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of large images, and of odd metadata.
            yield
    except MemoryError:
        raise
    except (UserError, OSError, Image.DecompressionBombError) as error:
        raise UserError(f"{action}: {error}") from None
    except Exception as error:  # Each codec has its own kinds.
        raise UserError(f"{action}: it is damaged, or of an unusual kind ({error})") from None
