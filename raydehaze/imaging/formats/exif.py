"""EXIF and XMP. As in viewers, metadata that cannot be read is no reason to refuse a picture."""

import contextlib
import re
import struct
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image

MALFORMED = (SyntaxError, ValueError, TypeError, OSError, ZeroDivisionError, struct.error)
_HEADER = b"Exif\0\0"


def parsed(block: bytes) -> Image.Exif:
    exif = Image.Exif()
    with contextlib.suppress(*MALFORMED):
        exif.load(block)
    return exif


def orientation_of(image: Image.Image) -> Any:
    with contextlib.suppress(*MALFORMED):
        return image.getexif().get(ExifTags.Base.Orientation)


def time_taken(metadata: dict[str, Any]) -> datetime | None:
    with contextlib.suppress(*MALFORMED, KeyError):
        details = parsed(metadata["exif"]).get_ifd(ExifTags.IFD.Exif)
        return datetime.strptime(details[ExifTags.Base.DateTimeOriginal], "%Y:%m:%d %H:%M:%S")
    return None


def without_maker_notes(block: bytes) -> bytes:
    with contextlib.suppress(*MALFORMED):
        (exif := parsed(block)).get_ifd(ExifTags.IFD.Exif).pop(ExifTags.IFD.MakerNote, None)
        return exif.tobytes()
    return block


def upright_exif(block: bytes) -> bytes:
    """For pixels that were turned upright, and without the hazy thumbnail.

    It is changed in place: Pillow would move the maker's notes, which point into the block.
    """
    tiff = bytearray(block.removeprefix(_HEADER))
    order = "<" if tiff.startswith(b"II") else ">"
    with contextlib.suppress(struct.error):
        [first] = struct.unpack_from(f"{order}I", tiff, 4)
        end = first + 2 + 12 * struct.unpack_from(f"{order}H", tiff, first)[0]
        for entry in range(first + 2, end, 12):
            if struct.unpack_from(f"{order}H", tiff, entry) == (ExifTags.Base.Orientation,):
                struct.pack_into(f"{order}HIHH", tiff, entry + 2, 3, 1, 1, 0)
        struct.pack_into("I", tiff, end, 0)
    return _HEADER + tiff


def upright_xmp(packet: bytes) -> bytes:
    return re.sub(rb"""(tiff:Orientation(?:=["']|>))\d""", rb"\g<1>1", packet)
