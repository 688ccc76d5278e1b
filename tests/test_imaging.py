import io

import numpy as np
import pytest
import torch
from helpers import photo
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps
from skimage import color

from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import psnr
from raydehaze.imaging.colour import to_hsv, to_ycbcr, to_yuv
from raydehaze.imaging.files import decode, encode, is_image
from raydehaze.imaging.guided import apply_correction, fit_correction
from raydehaze.imaging.resize import rescale
from raydehaze.imaging.tensors import pad_to_multiple, to_tensor


def saved(image, file_format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def test_colour_spaces_match_their_oracles():
    pixels = photo(0).copy()
    pixels[0, :3] = [[0, 0, 0], [255, 255, 255], [90, 90, 90]]

    def ours(convert):
        return convert(to_tensor(pixels))[0].permute(1, 2, 0).numpy()

    np.testing.assert_allclose(ours(to_hsv), color.rgb2hsv(pixels), atol=1e-5)
    np.testing.assert_allclose(ours(to_yuv) - [0, 0.5, 0.5], color.rgb2yuv(pixels), atol=1e-4)
    jpeg_ycbcr = np.asarray(Image.fromarray(pixels).convert("YCbCr"))
    np.testing.assert_allclose(ours(to_ycbcr) * 255, jpeg_ycbcr, atol=1.1)


def test_files_read_as_a_viewer_shows_them():
    pixels = photo(1)
    grey = np.repeat(pixels[..., :1], 3, 2)
    exif = Image.Exif()
    exif[0x0112] = 6
    cases = [
        (saved(Image.fromarray(pixels).convert("RGBA")), pixels),
        (saved(Image.fromarray(pixels[..., 0])), grey),
        (saved(Image.fromarray(pixels[..., 0].astype(np.uint16) * 257)), grey),
        (saved(Image.fromarray(pixels), exif=exif), np.rot90(pixels, -1)),
    ]
    for data, expected in cases:
        np.testing.assert_array_equal(decode(data, "really-a-png.jpg"), expected)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_truncated_file_is_named(name):
    data = encode(photo(2), name)
    with pytest.raises(UserError, match=f"Cannot read {name}"):
        decode(data[: len(data) * 2 // 3], name)


def test_a_huge_image_is_refused_from_its_header():
    with pytest.raises(UserError, match="100 megapixels"):
        decode(saved(Image.new("1", (10_001, 10_000)))[:100], "huge.png")


def test_litter_is_not_an_image():
    names = ["a/1.JPG", "a/._1.jpg", "__MACOSX/1.jpg", "Thumbs.db", "a/1"]
    assert list(filter(is_image, names)) == ["a/1.JPG"]


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 8, 14]))
def test_padding_keeps_the_image_and_reaches_a_multiple(height, width, multiple):
    image = torch.rand(1, 3, height, width)
    padded = pad_to_multiple(image, multiple)
    assert torch.equal(padded[..., :height, :width], image)
    assert torch.equal(padded[..., -1, -1], image[..., -1, -1])
    for before, after in zip((height, width), padded.shape[2:], strict=True):
        assert after % multiple == 0
        assert after < before + multiple or after == 2 * multiple


def test_a_correction_carried_to_full_size_restores_the_detail():
    clear = photo(3, 700, 900)  # Several bands.
    transmission = np.linspace(0.5, 0.7, 700)[:, None, None]
    hazy = (clear * transmission + 220 * (1 - transmission)).round().astype(np.uint8)
    small_hazy, small_clear = (to_tensor(rescale(image, 0.1)) for image in (hazy, clear))
    assert psnr(apply_correction(fit_correction(small_hazy, small_clear), hazy), clear) > 40
    np.testing.assert_array_equal(
        apply_correction(fit_correction(small_hazy, small_hazy), hazy), hazy
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF"])
def test_every_orientation_is_undone_once(orientation, file_format):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    Image.fromarray(photo(0)).save(file := io.BytesIO(), file_format, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(file))
    np.testing.assert_array_equal(decode(file.getvalue(), "photo"), expected)


def test_malformed_metadata_is_ignored():
    Image.fromarray(photo(0)).save(file := io.BytesIO(), "PNG", exif=b"Exif\0\0junk, not TIFF")
    np.testing.assert_array_equal(decode(file.getvalue(), "photo"), photo(0))
