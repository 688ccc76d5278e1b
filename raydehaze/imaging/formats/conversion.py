"""Fits a picture to what a format can hold, and names what that costs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raydehaze.errors import UserError
from raydehaze.imaging.formats.exif import without_maker_notes
from raydehaze.imaging.picture import HDR_TRANSFERS, Frame, Picture

_SEGMENT_BYTES = 65500
_USUAL = ("exif", "xmp", "icc_profile")
_NAMES = {
    "exif": "EXIF and GPS",
    "xmp": "XMP",
    "icc_profile": "the colour profile",
    "dpi": "DPI",
    "extra": "IPTC or the camera's own data",
    "comment": "the comment",
    "text": "its text fields",
}


@dataclass(frozen=True)
class _Holds:
    metadata: tuple[str, ...]
    depth: bool = False  # More than 8 bits.
    alpha: bool = True
    frames: bool = True


_HOLDS = {
    "TIFF": _Holds((*_USUAL, "dpi"), depth=True),
    "PNG": _Holds((*_USUAL, "dpi", "text"), depth=True),
    "JPEG": _Holds((*_USUAL, "dpi", "extra", "comment"), alpha=False, frames=False),
    "WEBP": _Holds(_USUAL),
    "AVIF": _Holds(_USUAL, depth=True),
    "HEIF": _Holds(_USUAL, depth=True),
    "GIF": _Holds(("comment",)),
    "BMP": _Holds(("dpi",), alpha=False, frames=False),
}


def fitted(picture: Picture, kind: str) -> tuple[Picture, list[str]]:
    """With the names of what it has lost."""
    holds, is_own = _HOLDS[kind], kind == picture.format
    if is_own and kind == "TIFF":
        return picture, []
    frames = [frame for frame in picture.frames if frame.colours]
    lost = ["its mask"] * (len(frames) < len(picture.frames))
    if frames[1:] and not holds.frames:
        raise UserError(f"{kind} holds one picture, and this has {len(frames)}. Write a .tif file")
    if kind != "TIFF" and kind != "HEIF" and len({each.samples.shape[:2] for each in frames}) > 1:
        raise UserError("its pages differ in size. Write a .tif file")
    is_deep = frames[0].samples.itemsize > 1
    keeps_depth = is_deep and holds.depth and (kind == "TIFF" or not frames[1:])
    if _is_hdr(picture) and not is_own:
        raise UserError(f"it is HDR, and would look washed out. Write {picture.format} again")
    lost += ["more than 8 bits"] * (is_deep and not keeps_depth)
    lost += ["float or signed values"] * (keeps_depth and frames[0].samples.dtype != np.uint16)
    lost += ["its extra bands"] * any(frame.extra_bands for frame in frames)
    lost += ["its TIFF tags, such as a georeference"] * any(map(_has_own_tags, frames))
    if not is_own or kind == "GIF":
        frames = [_plain(frame, kind, keeps_depth) for frame in frames]
    if not holds.alpha and (first := frames[0]).has_alpha:
        frames = [replace(first, samples=first.samples[..., : first.colours], has_alpha=False)]
        lost.append("transparency")
    lost += ["more than 256 colours"] * (kind == "GIF" and not is_own)
    held = ("icc_profile",) if kind == "AVIF" and keeps_depth else holds.metadata
    metadata = {name: value for name, value in picture.metadata.items() if name in held}
    if kind == "JPEG":
        lost += _fit_segments(metadata)
    lost += [_NAMES[name] for name in picture.metadata if name not in metadata]
    options = {key: value for key, value in picture.options.items() if is_own or key == "loop"}
    return replace(picture, frames=frames, metadata=metadata, options=options), lost


def _fit_segments(metadata: dict[str, Any]) -> list[str]:
    """A JPEG's EXIF and XMP have 64 KB each."""
    is_long = len(metadata.get("exif", b"")) > _SEGMENT_BYTES
    if is_long:
        metadata["exif"] = without_maker_notes(metadata["exif"])
    for name in ("exif", "xmp"):
        if len(metadata.get(name, b"")) > _SEGMENT_BYTES:
            del metadata[name]
    return ["the camera maker's notes"] * is_long


def _plain(frame: Frame, kind: str, keeps_depth: bool) -> Frame:
    """PNG and TIFF keep a sensor's own values. Other formats need white at their top."""
    is_as_stored = frame.samples.dtype == np.uint16 and keeps_depth and kind in ("PNG", "TIFF")
    is_simple = frame.no_data is None and not (frame.is_premultiplied or frame.extra_bands)
    if not (is_simple and (frame.is_8_bit or (is_as_stored and frame.black == 0))):
        converted = frame.converted(np.uint16 if keeps_depth else np.uint8)
        frame = replace(converted, options=frame.options)
    timing = {"duration": frame.options["duration"]} if "duration" in frame.options else {}
    return replace(frame, options={} if kind == "TIFF" else timing)


def _has_own_tags(frame: Frame) -> bool:
    """Those below are text that EXIF takes over, or trifles such as a page number."""
    return any(code > 33432 for code, *_ in frame.options.get("tags", []))


def _is_hdr(picture: Picture) -> bool:
    options = picture.options
    of_png = [chunk[9] for chunk in options.get("chunks", []) if chunk[4:8] == b"cICP"]
    transfers = [options.get("transfer"), options.get("transfer_characteristics"), *of_png]
    return any(each in HDR_TRANSFERS for each in transfers)
