"""A result differs from its input only in the haze. Other decoders than ours read both."""

import io
import itertools

import imagecodecs
import numpy as np
import pillow_heif
import png
import pytest
import tifffile
from helpers import hazed, photo
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageSequence, PngImagePlugin

import raydehaze
from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import psnr
from raydehaze.imaging.files import decode

HAZY = hazed(photo(0))
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/" pitch="-90"/>'
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
GPS = {1: "N", 2: (1.0, 2.0, 3.0), 6: 120.0}
GEOREFERENCE = [(33550, "d", 3, (10.0, 10.0, 0.0)), (34735, "H", 4, (1, 1, 0, 0))]
seeds, sides = st.integers(0, 999), st.sampled_from([1, 5, 33])
numbers = itertools.count()


@pytest.fixture(scope="module")
def through(tmp_path_factory):
    """A file's bytes after `dehaze`. Its notes are left in `through.notes`."""
    folder = tmp_path_factory.mktemp("forms")

    def through(data, ending, model="hazy", to=None, **options):
        source, target = (folder / f"{next(numbers)}.{each}" for each in (ending, to or ending))
        source.write_bytes(data)
        through.notes = " ".join(raydehaze.dehaze(model, source, target, **options)["notes"])
        return target.read_bytes()

    return through


def exif():
    block = Image.Exif()
    block[ExifTags.Base.Make], block[ExifTags.IFD.GPSInfo] = "Example", GPS
    block[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLength: 8.5}
    return block.tobytes()


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def tiff(*pages, byteorder="<", **options):
    with tifffile.TiffWriter(file := io.BytesIO(), byteorder=byteorder) as writer:
        for page in pages:
            writer.write(page, metadata=None, **options)
    return file.getvalue()


def opened(data):
    pillow_heif.register_heif_opener()
    return Image.open(io.BytesIO(data))


def noise(seed, kind, *shape):
    random = np.random.default_rng(seed)
    if np.dtype(kind).kind == "f":
        return random.normal(0.5, 0.4, shape).astype(kind)
    limits = np.iinfo(kind)
    shift = random.integers(0, limits.bits - 4)  # So that the range in use varies.
    return random.integers(limits.min, limits.max, shape, kind, endpoint=True) >> np.uint8(shift)


def pages_of(data):
    where = ("Offsets", "ByteCounts", "RowsPerStrip")
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        tags = [{t.name: t.value for t in p.tags if not t.name.endswith(where)} for p in file.pages]
        return [page.asarray() for page in file.pages], tags


@settings(max_examples=150)
@given(
    seeds,
    sides,
    st.sampled_from(["u1", "u2", "u4", "i1", "i2", "i4", "f2", "f4", "f8"]),
    st.sampled_from(["rgb", "minisblack", "miniswhite"]),
    st.lists(st.sampled_from(["unspecified", "unassalpha", "assocalpha"]), max_size=3),
    st.sampled_from([None, "lzw", "zlib", "packbits", "zstd"]),
    st.sets(st.sampled_from(["planar", "tiled", "big-endian", "no-data", "two pages"])),
)
def test_any_tiff_comes_back_the_same(through, seed, side, kind, colours, extras, packing, traits):
    bands = (3 if colours == "rgb" else 1) + len(extras)
    pages = noise(seed, kind, 1 + ("two pages" in traits), side, 7, bands)
    options = {"photometric": colours, "compression": packing, "resolution": (300, 150)}
    options["extratags"] = GEOREFERENCE + [(42113, "s", 0, "0")] * ("no-data" in traits)
    options |= {"tile": (16, 16)} if "tiled" in traits else {}
    if bands == 1:
        pages = pages[..., 0]
    else:
        pages = np.moveaxis(pages, 3, 1) if "planar" in traits else pages
        options |= {"planarconfig": 1 + ("planar" in traits), "extrasamples": extras}
    data = tiff(*pages, byteorder=">" if "big-endian" in traits else "<", **options)
    (before, tags), (after, kept) = pages_of(data), pages_of(through(data, "tif"))
    np.testing.assert_array_equal(after, before, strict=True)
    assert (kept, "without" in through.notes) == (tags, False)


def read_png(data):
    _, _, rows, info = png.Reader(bytes=data).read()
    return np.array(list(rows)), {key: value for key, value in info.items() if key != "interlace"}


@settings(max_examples=80)
@given(seeds, sides, st.sampled_from([8, 16]), st.integers(1, 4), st.booleans(), st.booleans())
def test_any_png_comes_back_the_same(through, seed, side, bits, bands, is_keyed, is_interlaced):
    samples = noise(seed, f"u{bits // 8}", side, 7 * bands)
    key = tuple(samples[0, :bands].tolist()) if is_keyed and bands % 2 else None
    form = {"greyscale": bands < 3, "alpha": bands % 2 == 0, "bitdepth": bits, "transparent": key}
    form |= {"x_pixels_per_unit": 11811, "y_pixels_per_unit": 5906, "unit_is_meter": True}
    writer = png.Writer(7, side, gamma=0.5, interlace=is_interlaced, **form)
    writer.write(file := io.BytesIO(), samples.tolist())
    (before, info), (after, kept) = (
        read_png(file.getvalue()),
        read_png(through(file.getvalue(), "png")),
    )
    np.testing.assert_array_equal(after, before)
    assert (kept, "without" in through.notes) == (info, False)


LOSSLESS = [
    *(("PNG", mode, 3) for mode in ("L", "RGB", "RGBA")),
    *(("WEBP", mode, frames) for mode in ("RGB", "RGBA") for frames in (1, 3)),
    *(("BMP", mode, 1) for mode in ("L", "RGB", "P", "1")),
    *((kind, mode, 1) for kind in ("PNG", "TIFF") for mode in ("P", "1")),
    ("TIFF", "CMYK", 1),
    ("GIF", "P", 1),
    ("GIF", "P", 3),
]


@pytest.mark.parametrize(("kind", "mode", "count"), LOSSLESS)
@settings(max_examples=3)
@given(seed=seeds)
def test_the_other_lossless_forms_look_the_same(through, kind, mode, count, seed):
    def shown(data):
        frames = ImageSequence.Iterator(opened(data))
        return [(each.convert("RGBA").tobytes(), each.info.get("duration", 0)) for each in frames]

    samples = np.random.default_rng(seed).integers(1, 256, (count, 9, 7, 4), np.uint8)
    images = [Image.fromarray(each if mode == "RGBA" else each[..., :3]) for each in samples]
    first, *others = (image.convert(mode) for image in images)
    more = {"save_all": True, "append_images": others, "duration": [40, 80, 120]} if others else {}
    result = through(data := saved(first, kind, lossless=True, **more), kind.lower())
    assert shown(result) == shown(data)
    assert opened(result).mode == opened(data).mode or "plain colours" in through.notes


@pytest.mark.parametrize("source", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize("target", [None, "jpg", "tif"])
def test_a_drone_photo_can_still_be_mapped(through, source, target):
    kind = {"jpg": "JPEG", "tif": "TIFF", "heic": "HEIF"}.get(source, source.upper())
    (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", XMP)
    details = {"exif": exif(), "xmp": XMP, "pnginfo": text, "dpi": (300, 300)}
    pillow_heif.register_heif_opener()
    data = saved(
        Image.fromarray(HAZY), "JPEG" if kind == "TIFF" else kind, icc_profile=PROFILE, **details
    )
    data = through(data, "jpg", to="tif") if kind == "TIFF" else data
    result = opened(through(data, source, to=target))
    found = result.getexif()
    assert (found[ExifTags.Base.Make], result.info["xmp"], through.notes) == ("Example", XMP, "")
    assert found.get_ifd(ExifTags.IFD.GPSInfo) == GPS
    assert found.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLength] == 8.5
    assert source in ("webp", "avif", "heic") or round(result.info["dpi"][0]) == 300

    stripped = through(data, source, to=target, strip_metadata=True)
    assert (b"Example" in stripped, b"pitch" in stripped) == (False, False)
    assert opened(stripped).info["icc_profile"] == PROFILE


SCENE = HAZY / 255
FORMS = {
    "16 bits": (tiff((SCENE * 65535).round().astype("u2"), photometric="rgb"), 65535),
    "12 bits in 16": (tiff((SCENE * 4095).round().astype("u2"), photometric="rgb"), 4095),
    "signed": (tiff((SCENE * 32767).round().astype("i2"), photometric="rgb"), 32767),
    "float": (tiff(SCENE.astype("f4"), photometric="rgb"), 1),
    "bands": (tiff(HAZY, photometric="minisblack", planarconfig="contig"), 255),
    "png": (bytes(imagecodecs.png_encode(HAZY * np.uint16(257))), 65535),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("enlarged", [False, True])
def test_every_depth_gets_the_same_correction(through, form, enlarged):
    data, white = FORMS[form]
    read = imagecodecs.png_decode if form == "png" else lambda each: pages_of(each)[0][0]
    assert np.abs(decode(data, form).astype(int) - HAZY).max() <= 1
    hazy = HAZY
    if enlarged:  # Above the working size, the correction is carried to full size.
        hazy, samples = (each.repeat(6, 0).repeat(6, 1) for each in (HAZY, read(data)))
        data = (
            bytes(imagecodecs.png_encode(samples))
            if form == "png"
            else tiff(samples, photometric="rgb")
        )
    result = read(through(data, "png" if form == "png" else "tif", "starter"))
    expected = raydehaze.load()(hazy)
    assert (result.dtype, psnr(hazy, expected) < 30) == (read(data).dtype, True)
    assert psnr(result / white * 255, expected.astype(float)) > 42
    assert white == 255 or len(np.unique(result)) > 256


@pytest.mark.parametrize(("kind", "white", "outlier"), [("f4", 1, 50), ("u2", 4095, 65535)])
def test_a_few_bright_pixels_do_not_set_the_range(through, kind, white, outlier):
    samples = (SCENE * white).astype(kind)
    samples[0] = outlier
    result = decode(through(tiff(samples, photometric="rgb"), "tif", to="bmp"), "result")
    assert np.abs(result.astype(int) - HAZY)[1:].max() <= 1
    assert ("reach 4095" in through.notes) == (white == 4095)


def test_a_night_photo_with_a_profile_stays_dark():
    night = tiff(HAZY // 5 * np.uint16(257), photometric="rgb", iccprofile=PROFILE)
    np.testing.assert_array_equal(decode(night, "night"), HAZY // 5)


def test_xmp_that_is_too_long_for_a_jpeg_is_named(through):
    (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", XMP * 2000)
    through(saved(Image.fromarray(HAZY), "PNG", pnginfo=text), "png", to="jpg")
    assert through.notes == "JPEG is written without XMP."


def test_grey_stays_grey_and_a_negative_is_seen_as_shown(through):
    grey = HAZY[..., 1]
    expected = raydehaze.load()(np.dstack([grey] * 3))
    assert (np.ptp(expected, axis=2).max(), psnr(expected[..., :1], grey[..., None]) < 30) == (
        0,
        True,
    )
    result = opened(through(saved(Image.fromarray(grey), "PNG"), "png", "starter"))
    np.testing.assert_array_equal(result, expected[..., 0])
    [negative], _ = pages_of(through(tiff(255 - grey, photometric="miniswhite"), "tif", "starter"))
    assert np.abs(255 - negative.astype(int) - expected[..., 0]).max() <= 1


def test_no_data_and_extra_bands_are_left_alone(through):
    samples = np.dstack([HAZY, photo(1)[..., :1]])
    samples[:10] = 0
    options = {"photometric": "rgb", "extrasamples": [0], "extratags": [(42113, "s", 0, "0")]}
    [result], _ = pages_of(through(tiff(samples, **options), "tif", "starter", strength=2))
    np.testing.assert_array_equal(result[..., 3], samples[..., 3])
    np.testing.assert_array_equal(result[..., :3].any(2), samples[..., :3].any(2))
    assert psnr(result[10:, :, :3], HAZY[10:]) < 30


@pytest.mark.parametrize("ending", ["heic", "avif"])
def test_hdr_photos_keep_their_depth_and_their_curve(through, ending):
    deep = HAZY * np.uint16(257)
    if ending == "avif":
        data = bytes(imagecodecs.avif_encode(deep >> 6, bitspersample=10, transfer=18))
        info = imagecodecs.avif_info(result := through(data, ending))
        assert (info["bitspersample"], info["transfer"]) == (10, 18)
    else:
        heif = pillow_heif.from_bytes("RGB;16", (64, 48), deep.tobytes())
        heif.save(file := io.BytesIO(), quality=95, transfer_characteristics=18)
        info = opened(result := through(data := file.getvalue(), ending)).info
        assert (info["bit_depth"], info["nclx_profile"]["transfer_characteristics"]) == (10, 18)
    assert psnr(decode(result, ending), HAZY) > 34
    with pytest.raises(UserError, match="it is HDR"):
        through(data, ending, to="jpg")


def test_what_a_format_cannot_hold_is_named(through):
    samples = np.dstack([HAZY, HAZY[..., :1]]) * np.uint16(16)
    data = tiff(samples, photometric="rgb", extrasamples=[0], extratags=GEOREFERENCE)
    assert psnr(decode(through(data, "tif", to="jpg"), "result"), HAZY) > 38
    assert all(each in through.notes for each in ("8 bits", "extra bands", "georeference"))
    with pytest.raises(UserError, match="this has 2"):
        through(tiff(HAZY, HAZY), "tif", to="jpg")


@pytest.mark.parametrize(
    ("data", "ending", "cause"),
    [
        (tiff(HAZY, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "tif", "raw file"),
        (tiff(HAZY), "nef", "raw file"),
        (tiff(HAZY[..., 0].astype("c8")), "tif", "complex"),
        (b"", "jpg", "it is empty"),
        (b"PK", "zip", "Unpack it"),
    ],
    ids=["dng", "nef", "complex", "empty", "zip"],
)
def test_a_refusal_names_the_cause(through, data, ending, cause):
    with pytest.raises(UserError, match=cause):
        through(data, ending, to="png")
