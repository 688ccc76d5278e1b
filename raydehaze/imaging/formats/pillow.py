"""Between Pillow's images and `Picture`s. That serves every format but TIFF."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageSequence, PngImagePlugin

from raydehaze.errors import UserError
from raydehaze.imaging.formats import exif
from raydehaze.imaging.picture import Frame, Picture, check_bytes, check_size, upright

_COLOURS = {"L": 1, "LA": 1, "RGB": 3, "RGBA": 3, "F": 1}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 1},
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"quality": 95, "exact": True},
    "AVIF": {"quality": 90, "speed": 8},
    "HEIF": {"quality": 90},
    "GIF": {"disposal": 2},
}
# A JPEG's other segments are copied: IPTC, long XMP, a camera's own data. APP11 signs the pixels.
_OF_THE_ENCODING = ("APP0", "APP2", "APP11", "APP14")
_EXIF_AND_XMP = (b"Exif\0", b"http://ns.adobe.com/xap/")
_APPENDICES = (b"hdrgm:", b"HDRGainMap", b"MotionPhoto", b"MicroVideo")
_XMP_AS_TEXT, _EXIF_AS_TEXT = "XML:com.adobe.xmp", "Raw profile type exif"
_JPEG_END, _JPEG_HEADER = b"\xff\xd9", 20  # The length of its start and its JFIF segment.
_PNG_DEPTH, _PNG_HEADER = 24, 33  # Its place in a file, and the length of what comes first.
_PNG_COLOUR_CHUNKS = (b"cHRM", b"cICP", b"gAMA", b"sRGB")


def frame_of(image: Image.Image) -> Frame:
    image.load()
    orientation, key = exif.orientation_of(image), image.info.get("transparency")
    is_deep = image.mode.startswith(("I", "F"))
    if not is_deep and image.mode not in _COLOURS:
        mode = "L" if image.mode in ("1", "La") else "RGB"
        image, key = image.convert(mode + "A" * image.has_transparency_data), None
    samples = upright(np.atleast_3d(np.asarray(image)), orientation)
    colours, has_alpha = _COLOURS.get(image.mode, 1), image.mode.endswith("A")
    if not is_deep:
        return Frame(samples, colours, has_alpha=has_alpha, no_data=None if has_alpha else key)
    native = samples.astype(samples.dtype.newbyteorder("="))
    return _with_range(Frame(native, 1, no_data=key), image)


def _with_range(frame: Frame, image: Image.Image) -> Frame:
    """A file that describes its colours is a photo, and then white is at the top."""
    is_photo = (
        image.info.keys() & {"icc_profile", "srgb", "gamma"} and frame.samples.dtype == np.uint16
    )
    return replace(frame, white=65535) if is_photo else frame.with_range_in_use()


def metadata_of(image: Image.Image) -> dict[str, Any]:
    info, metadata = image.info, dict[str, Any]()
    if (block := info.get("exif")) is None and _EXIF_AS_TEXT in info:  # As ImageMagick writes it.
        block = bytes.fromhex("".join(info[_EXIF_AS_TEXT].split()[2:]))
    if block:
        metadata["exif"] = exif.upright_exif(block)
    if packet := info.get("xmp"):
        metadata["xmp"] = exif.upright_xmp(packet.encode() if isinstance(packet, str) else packet)
    if all(0 < each < 65536 for each in info.get("dpi") or [0]):
        is_turned = exif.orientation_of(image) in (5, 6, 7, 8)
        metadata["dpi"] = tuple(map(float, info["dpi"]))[:: -1 if is_turned else 1]
    if (profile := info.get("icc_profile")) and profile[16:20] in (b"RGB ", b"GRAY"):
        metadata["icc_profile"] = profile
    return metadata


def image_of(frame: Frame, metadata: dict[str, Any]) -> Image.Image:
    """At the frame's depth if Pillow has a mode for that, and otherwise in 8 bits."""
    is_deep_grey = frame.samples.shape[2] == 1 and frame.samples.dtype.char in "Hif"
    if not (is_deep_grey or frame.is_8_bit) or frame.extra_bands or frame.is_premultiplied:
        frame = frame.converted(np.uint8)
    samples = np.ascontiguousarray(frame.samples)
    image = Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    image.info.update(metadata.items())
    if frame.no_data is not None:
        image.info["transparency"] = frame.no_data
    return image


def read(image: Image.Image, data: bytes) -> Picture:
    check_size(*image.size, "it")
    kind, notes = "JPEG" if image.format == "MPO" else str(image.format), list[str]()
    count = 1 if kind == "JPEG" else getattr(image, "n_frames", 1)
    if count > 1:
        check_bytes(4 * count * image.width * image.height)
    if image.mode not in _COLOURS and not image.mode.startswith("I") and kind != "GIF":
        notes.append(f"A picture in Pillow's mode {image.mode} is written as plain colours")
    if deep := _deep_frame(image, data):
        if count > 1:
            raise UserError("it has several frames of more than 8 bits. Save them as a TIFF")
        frames = [deep]
    elif kind == "JPEG" and image.mode == "RGB" and data.endswith(_JPEG_END):
        frames = [_whole_jpeg(image, data)]
    else:
        frames = list(_frames(image)) if count > 1 else [frame_of(image)]
    metadata = metadata_of(image) | _own_metadata(image)
    has_appendix = any(word in metadata.get("xmp", b"") for word in _APPENDICES)
    if (
        has_appendix
        or image.format == "MPO"
        or image.info.get("aux")
        or image.info.get("depth_images")
    ):
        notes.append(
            "An attached preview, second view, depth map, clip or HDR gain map is left out"
        )
    if has_appendix:
        del metadata["xmp"]
        notes.append("XMP that announces such an attachment is left out")
    return Picture(frames, kind, metadata, _options(image, data), tuple(notes))


def _whole_jpeg(image: Image.Image, data: bytes) -> Frame:
    """Pillow's own pixels, without its two copies. This decoder would pass a truncated file."""
    import imagecodecs

    samples = imagecodecs.jpeg8_decode(data, outcolorspace="RGB")
    return Frame(upright(samples, exif.orientation_of(image)), 3)


def _frames(image: Image.Image) -> Iterator[Frame]:
    for each in ImageSequence.Iterator(image):
        check_size(*each.size, "one of its frames")
        yield replace(frame_of(each), options={"duration": each.info.get("duration", 0)})


def _deep_frame(image: Image.Image, data: bytes) -> Frame | None:
    """Pillow would keep only 8 bits of these, or misread the transparent value."""
    if image.format == "PNG" and image.mode in _COLOURS:
        if (bits := data[_PNG_DEPTH]) < 8 and "transparency" in image.info:
            image.info["transparency"] *= 255 // (2**bits - 1)
        if bits < 16:
            return None
        import imagecodecs

        samples, key = imagecodecs.png_decode(data), image.info.get("transparency")
        samples = upright(samples if key is None else samples[..., :3], exif.orientation_of(image))
        return _with_range(_with_bands(samples, no_data=key), image)
    if image.format == "HEIF" and image.info["bit_depth"] > 8:
        import pillow_heif

        samples = np.asarray(pillow_heif.open_heif(data, convert_hdr_to_8bit=False))
        return _with_bands(np.atleast_3d(samples), white=65535)
    if image.format == "AVIF":
        import imagecodecs

        if (bits := imagecodecs.avif_info(data)["bitspersample"]) > 8:
            samples = np.atleast_3d(imagecodecs.avif_decode(data, index=0))
            frame = _with_bands(upright(samples, exif.orientation_of(image)), white=2**bits - 1)
            wide = (frame.samples * np.float32(65535 / frame.white)).round().astype(np.uint16)
            return replace(frame, samples=wide, white=65535)
    return None


def _with_bands(samples: Any, **others: Any) -> Frame:
    bands = samples.shape[2]
    return Frame(samples, 3 if bands >= 3 else 1, has_alpha=bands in (2, 4), **others)


def _own_metadata(image: Image.Image) -> dict[str, Any]:
    """What only a file of the same format can hold."""
    segments = [
        struct.pack(">BBH", 0xFF, 0xE0 + int(name[3:]), len(body) + 2) + body
        for name, body in getattr(image, "applist", [])
        if name.startswith("APP")
        and name not in _OF_THE_ENCODING
        and not body.startswith(_EXIF_AND_XMP)
    ]
    text = {
        k: v
        for k, v in getattr(image, "text", {}).items()
        if k not in (_XMP_AS_TEXT, _EXIF_AS_TEXT)
    }
    own = {"extra": b"".join(segments), "comment": image.info.get("comment"), "text": text}
    return {name: value for name, value in own.items() if value}


def _options(image: Image.Image, data: bytes) -> dict[str, Any]:
    options: dict[str, Any] = {
        key: image.info[key] for key in ("loop", "default_image") if key in image.info
    }
    if image.format == "PNG":
        options["chunks"] = [each for each in _chunks(data) if each[4:8] in _PNG_COLOUR_CHUNKS]
    elif image.format == "HEIF":
        options |= image.info.get("nclx_profile") or {}
    elif image.format in ("WEBP", "AVIF"):
        import imagecodecs

        info = (imagecodecs.webp_info if image.format == "WEBP" else imagecodecs.avif_info)(data)
        options |= {key: info[key] for key in ("lossless", "primaries", "transfer") if key in info}
    return options


def _chunks(png: bytes) -> Iterator[bytes]:
    """Those between the header and the pixels, whole."""
    place = _PNG_HEADER
    while (head := png[place : place + 8]) and head[4:] != b"IDAT":
        yield png[place : (place := place + 12 + int.from_bytes(head[:4]))]


def write(picture: Picture, kind: str) -> bytes:
    """Its frames are uint8 or uint16 from black at 0, with no band but colours and alpha."""
    first, options = picture.frames[0], _SAVE_OPTIONS.get(kind, {}) | picture.options
    options |= picture.metadata | ({} if first.no_data is None else {"transparency": first.no_data})
    if kind == "PNG":
        options["pnginfo"] = _png_info(options)
    if first.samples.dtype == np.uint16:
        return _write_deep(first, kind, options)
    if kind == "JPEG" and first.samples.shape[2] == 3:
        return _write_jpeg(first, options)
    images = [image_of(frame, {}) for frame in picture.frames]
    if images[1:]:
        durations = [frame.options.get("duration", 100) for frame in picture.frames]
        durations = durations[bool(options.get("default_image")) :]
        options |= {"save_all": True, "append_images": images[1:], "duration": durations}
    images[0].save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _write_jpeg(frame: Frame, options: dict[str, Any]) -> bytes:
    """Pillow writes the metadata, around one pixel. The samples go with no copy into its layout."""
    import imagecodecs

    def one_pixel(**settings: Any) -> bytes:
        Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "JPEG", **settings)
        return file.getvalue()

    header = one_pixel(**options).removesuffix(one_pixel(**_SAVE_OPTIONS["JPEG"])[_JPEG_HEADER:])
    samples = np.ascontiguousarray(frame.samples)
    encoded = imagecodecs.jpeg8_encode(samples, options["quality"], subsampling="444")
    return header + memoryview(encoded)[_JPEG_HEADER:]


def _png_info(options: dict[str, Any]) -> PngImagePlugin.PngInfo:
    info = PngImagePlugin.PngInfo()
    for chunk in options.pop("chunks", []):
        info.add(chunk[4:8], chunk[8:-4])
    for key, text in options.pop("text", {}).items():
        info.add_text(key, text)
    if packet := options.pop("xmp", None):
        info.add_itxt(_XMP_AS_TEXT, packet)
    return info


def _write_deep(frame: Frame, kind: str, options: dict[str, Any]) -> bytes:
    import imagecodecs

    samples, file = np.ascontiguousarray(frame.samples), io.BytesIO()
    if kind == "PNG":  # Pillow writes the metadata, around one pixel, and libpng the samples.
        Image.new("RGB" if frame.colours == 3 else "L", (1, 1)).save(file, kind, **options)
        png = bytes(imagecodecs.png_encode(samples, level=1))
        return b"".join([png[:_PNG_HEADER], *_chunks(file.getvalue()), png[_PNG_HEADER:]])
    if kind == "AVIF":
        colour: dict[str, Any] = {key: options.get(key) for key in ("primaries", "transfer")}
        colour |= {"bitspersample": 10, "iccprofile": options.get("icc_profile")}
        return bytes(imagecodecs.avif_encode(samples >> 6, options["quality"], speed=8, **colour))
    import pillow_heif

    if frame.colours == 1:
        samples = samples[..., [0, 0, 0, 1][: 3 + frame.has_alpha]]
    mode = "RGBA;16" if frame.has_alpha else "RGB;16"
    heif = pillow_heif.from_bytes(mode, samples.shape[1::-1], samples.tobytes())
    heif.info.update(
        {key: options[key] for key in ("exif", "xmp", "icc_profile") if key in options}
    )
    heif.save(file, **options)
    return file.getvalue()
