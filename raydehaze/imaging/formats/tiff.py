"""TIFF, through tifffile: any depth, layout and number of bands, with its tags."""

import contextlib
import io
import logging
import struct
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image, TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from raydehaze.errors import UserError
from raydehaze.imaging.formats import exif, pillow
from raydehaze.imaging.picture import IS_RAW, Frame, Picture, check_bytes, check_size, upright

_XMP, _NO_DATA, _ORIENTATION = 700, 42113, 274
_GEOREFERENCE = {33550, 33922, 34264, 34735, 50844}
_OF_EXIF = {270, 271, 272, 305, 306, 315, 33432}  # Text, such as the camera's maker.
# The layout of the old pixels, what `Picture.metadata` has, and the layers of an editor.
_NOT_COPIED = {254, 255, 282, 283, 296, 320, 347, *range(512, 522), *range(529, 533), 34675, 37724}
_NOT_COPIED |= {_XMP, _NO_DATA, 292, 293, 50674, *tifffile.TIFF.TAG_FILTERED}
_DIRECTORIES = (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo)
_KEPT_COMPRESSIONS = ("NONE", "LZW", "PACKBITS", "DEFLATE", "ADOBE_DEFLATE", "ZSTD", "LZMA", "JPEG")
logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It tells of each odd tag.


def read(data: bytes) -> Picture | None:
    """None if this is no TIFF."""
    try:
        file = tifffile.TiffFile(io.BytesIO(data))
    except (tifffile.TiffFileError, struct.error):
        return None
    with file:
        pages: list[Any] = [page.aspage() for page in file.pages]
        if not pages:
            raise UserError("it is a TIFF with no picture in it")
        inner = [*pages, *(pages[0].pages or [])]
        if file.is_dng or any(p.photometric in (PHOTOMETRIC.CFA, 34892) for p in inner):
            raise UserError(IS_RAW)
        full = [page for page in pages if not page.is_reduced] or pages
        for page in full:
            check_size(page.imagewidth, page.imagelength, "it")
        if file.is_imagej and (file.imagej_metadata or {}).get("images", 1) > len(pages):
            raise UserError("it is an ImageJ stack with no pages. Save it as an OME-TIFF")
        check_bytes(sum(page.nbytes for page in full))
        notes = ["Its overviews or previews are left out"] * (len(inner) > len(full))
        notes += ["Its editor's layers are left out"] * (37724 in full[0].tags)
        if not all(map(_is_plain, full)):
            notes.append("A palette, CMYK, Lab or 1-bit picture is written as plain colours")
        frames = [_frame(page, data) for page in full]
        metadata = _metadata(full[0], data)
        return Picture(frames, "TIFF", metadata, {"byteorder": file.byteorder}, tuple(notes))


def _is_plain(page: Any) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR:  # That codec gives RGB.
        return (page.compression, page.planarconfig, page.samplesperpixel) == (
            COMPRESSION.JPEG,
            1,
            3,
        )
    return page.is_mask or (page.photometric <= PHOTOMETRIC.RGB and page.bitspersample != 1)


def _frame(page: Any, data: bytes) -> Frame:
    tags = page.tags
    # Maps go by the stored rows, whatever the orientation says.
    is_map = not _GEOREFERENCE.isdisjoint(tags.keys())
    dropped = _NOT_COPIED if is_map else _NOT_COPIED | {_ORIENTATION}
    compression = getattr(page.compression, "name", "")
    options: dict[str, Any] = {
        "tags": [tag.astuple() for tag in tags if tag.code not in dropped],
        "compression": COMPRESSION[compression] if compression in _KEPT_COMPRESSIONS else "zlib",
    }
    if page.index:  # The first page's are the picture's metadata.
        own = _metadata(page, b"")
        options |= {"resolution": own.get("dpi"), "iccprofile": own.get("icc_profile")}
        options["tags"] += [(_XMP, "B", len(own["xmp"]), own["xmp"])] if "xmp" in own else []
    if not _is_plain(page):
        return replace(
            _frame_by_pillow(data, page.index), options=options | {"compression": "zlib"}
        )
    if page.dtype is None or page.dtype.kind == "c" or page.imagedepth > 1:
        raise UserError("its samples are complex, packed or a volume. Save plain bands")
    samples = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, 2)
    samples = upright(samples.reshape(*samples.shape[:2], -1), is_map or tags.valueof(_ORIENTATION))
    options |= {
        "photometric": min(page.photometric, PHOTOMETRIC.RGB),
        "predictor": page.predictor > 1,
    }
    if page.is_tiled:
        options["tile"] = page.tilelength, page.tilewidth
    if page.is_mask:
        return Frame(samples, 0, options=options | {"photometric": "mask", "subfiletype": 4})
    named = 3 if options["photometric"] == PHOTOMETRIC.RGB else 1
    if (bands := samples.shape[2]) > 1:
        extras = [*page.extrasamples, *[EXTRASAMPLE.UNSPECIFIED] * bands][: bands - named]
        options |= {"planarconfig": page.planarconfig, "extrasamples": extras}
    # A stack of bands is often labelled grey, with extras. Its first three are then the colours.
    after_grey = options.get("extrasamples", [])[:2] if named == 1 else []
    colours = 3 if named == 3 or (len(after_grey) == 2 and not any(after_grey)) else 1
    alpha = [*options.get("extrasamples", []), 0][colours - named]
    frame = Frame(
        samples, colours, 0, 255, bool(alpha), alpha == EXTRASAMPLE.ASSOCALPHA, None, options
    )
    with contextlib.suppress(ValueError):
        frame = replace(frame, no_data=float(tags.valueof(_NO_DATA, "")))
    return _with_range(frame, page)


def _with_range(frame: Frame, page: Any) -> Frame:
    is_negative = page.photometric == PHOTOMETRIC.MINISWHITE
    if page.dtype.kind == "u" and (is_negative or page.bitspersample not in (16, 32, 64)):
        frame = replace(frame, white=2 ** int(np.max(page.bitspersample)) - 1)
        if page.bitspersample not in (8, 16, 32, 64):  # Only raw samples can be packed.
            packed = {"bitspersample": page.bitspersample, "compression": None, "predictor": False}
            frame = replace(frame, options=frame.options | packed)
    elif page.iccprofile and page.dtype == np.uint16:  # A photo.
        frame = replace(frame, white=65535)
    else:
        frame = frame.with_range_in_use()
    return replace(frame, black=frame.white, white=frame.black) if is_negative else frame


def _frame_by_pillow(data: bytes, index: int) -> Frame:
    try:
        image = Image.open(io.BytesIO(data), formats=["TIFF"])
    except Image.UnidentifiedImageError:
        raise UserError("its colour model is not supported at this depth. Save it as RGB") from None
    image.seek(index)
    return pillow.frame_of(image)


def _metadata(page: Any, data: bytes) -> dict[str, Any]:
    metadata, tags = dict[str, Any](), page.tags
    with contextlib.suppress(*exif.MALFORMED):
        (whole := Image.Exif()).load_from_fp(io.BytesIO(data))
        (block := Image.Exif()).update({code: whole[code] for code in _OF_EXIF & set(whole)})
        for code in set(_DIRECTORIES) & set(whole):
            block[code] = {
                k: v for k, v in whole.get_ifd(code).items() if k != ExifTags.IFD.Interop
            }
        if block:
            metadata["exif"] = block.tobytes()
    if _XMP in tags:
        metadata["xmp"] = exif.upright_xmp(tags[_XMP].astuple()[3])
    if page.resolutionunit != tifffile.RESUNIT.NONE and 282 in tags and min(page.resolution) > 0:
        turn = -1 if tags.valueof(_ORIENTATION) in (5, 6, 7, 8) else 1
        metadata["dpi"] = page.get_resolution(tifffile.RESUNIT.INCH)[::turn]
    if (profile := page.iccprofile) and profile[16:20] in (b"RGB ", b"GRAY"):
        metadata["icc_profile"] = profile
    return metadata


def write(picture: Picture) -> bytes:
    metadata, file = picture.metadata, io.BytesIO()
    block, order = exif.parsed(metadata.get("exif", b"")), picture.options.get("byteorder", "<")
    directories = {code: dict(block.get_ifd(code)) for code in _DIRECTORIES if code in block}
    # tifffile refuses these tags. So each is written under the free code before it, and mended.
    tags: list[Any] = [(code - 1, "I", 1, 0) for code in directories]
    if "xmp" in metadata:
        tags.append((_XMP, "B", len(metadata["xmp"]), metadata["xmp"]))
    if picture.format != "TIFF":
        tags += [(code, "s", 0, str(block[code]).encode()) for code in _OF_EXIF & set(block)]
    shared = {"iccprofile": metadata.get("icc_profile"), "resolution": metadata.get("dpi")}
    with tifffile.TiffWriter(file, byteorder=order) as writer:
        for number, frame in enumerate(picture.frames):
            _write_page(writer, frame, [] if number else tags, shared)
    for code, values in directories.items():
        _append_directory(file, order, code, values)
    return file.getvalue()


def _write_page(writer: Any, frame: Frame, tags: list[Any], shared: dict[str, Any]) -> None:
    options = shared | {"photometric": "rgb" if frame.colours == 3 else "minisblack"}
    options |= {"compression": "zlib", "extrasamples": ["unassalpha"] * frame.has_alpha}
    options |= frame.options
    tags, samples = [*options.pop("tags", []), *tags], frame.samples
    if frame.no_data is not None:
        tags.append((_NO_DATA, "s", 0, f"{frame.no_data:.17g}"))
    if options["compression"] == COMPRESSION.JPEG and samples.shape[2] not in (1, 3):
        options["compression"] = "zlib"
    elif options["compression"] == COMPRESSION.JPEG:
        options |= {"compressionargs": {"level": 95}, "predictor": False}
    options["predictor"] = options.get("predictor") and options["compression"] != COMPRESSION.NONE
    if samples.shape[2] == 1:
        samples = samples[..., 0]
    elif options.setdefault("planarconfig", "contig") == tifffile.PLANARCONFIG.SEPARATE:
        samples = np.moveaxis(samples, 2, 0)
    unique = list({tag[0]: tag for tag in tags}.values())
    writer.write(samples, metadata=None, software=False, extratags=unique, **options)


def _append_directory(file: io.BytesIO, order: str, code: int, values: dict[int, Any]) -> None:
    file.seek(0)
    directory = TiffImagePlugin.ImageFileDirectory_v2(file.read(8), group=code)
    directory.update({tag: value for tag, value in values.items() if tag != ExifTags.IFD.Interop})
    file.seek(0)
    with tifffile.TiffFile(file) as written:
        entry = written.pages.first.tags[code - 1].offset
    file.write(b"\0" * (file.seek(0, io.SEEK_END) % 2))
    file.write(directory.tobytes(start := file.tell()))
    file.seek(entry)
    file.write(struct.pack(f"{order}HHII", code, 4, 1, start))
