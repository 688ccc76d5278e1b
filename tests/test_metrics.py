import os

import numpy as np
import pytest
import torch
from helpers import hazed, photo, real_photo
from oracles import plain_fade, plain_niqe
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from raydehaze.evaluation.fade import fade
from raydehaze.evaluation.metrics import mean_scores, psnr, score, ssim
from raydehaze.evaluation.niqe import niqe
from raydehaze.imaging.files import decode
from raydehaze.networks.losses import ImageLoss
from raydehaze.storage.location import Location


@pytest.mark.parametrize("size", [(11, 11), (37, 53), (500, 700)])
def test_scores_equal_scikit_images(size):
    clear = photo(0, *size)
    hazy = hazed(clear)
    expected = structural_similarity(
        hazy, clear, gaussian_weights=True, use_sample_covariance=False, channel_axis=2
    )
    assert ssim(hazy, clear) == pytest.approx(expected, abs=1e-4)
    assert psnr(hazy, clear) == pytest.approx(peak_signal_noise_ratio(clear, hazy), abs=1e-6)


def test_an_image_too_small_for_ssim_is_left_out_of_its_mean():
    tiny, normal = photo(0, 5, 40), photo(1)
    means = mean_scores([score(tiny, tiny), score(normal, normal)])
    assert means == {"psnr": 100, "ssim": pytest.approx(1)}


def test_the_fourier_term_is_l1_on_real_and_imaginary_parts():
    first, second = np.random.default_rng(0).random((2, 1, 3, 12, 16))
    difference = np.fft.rfft2(first) - np.fft.rfft2(second)
    expected = (np.abs(difference.real).mean() + np.abs(difference.imag).mean()) / 2
    terms = ImageLoss(fourier=0.1).terms(torch.tensor(first), torch.tensor(second))
    assert {name: term.item() for name, term in terms.items()} == {
        "fourier": pytest.approx(0.1 * expected)
    }


def test_fade_gives_the_check_value_of_a_ramp():
    i, j = np.indices((16, 16))
    ramp = np.dstack([17 * i + 11 * j, 7 * i + 19 * j + 23, 29 * i + 3 * j + 101]).astype(np.uint8)
    assert fade(ramp) == pytest.approx(0.181300341, abs=1e-6)


@pytest.mark.parametrize("name", ["rocket.jpg", "camera.png"])
def test_fade_follows_its_definition_across_bands_and_flat_places(name, monkeypatch):
    monkeypatch.setattr("raydehaze.evaluation.fade._BAND_PIXELS", 40 * 200)
    pixels = hazed(real_photo(name)[150:283, 200:405], noise=0, tint=0)
    pixels[:20, :30], pixels[60:90, 100:140] = 0, 200
    assert fade(pixels) == pytest.approx(plain_fade(pixels), abs=1e-5)


def test_niqe_follows_its_definition():
    pixels = real_photo("chelsea.png")
    assert niqe(pixels) == pytest.approx(plain_niqe(pixels), abs=1e-3)


def test_a_blank_or_small_image_has_no_score():
    black = np.zeros((200, 200, 3), np.uint8)
    assert [fade(black), niqe(black), fade(photo(0, 15, 99)), niqe(photo(0, 96, 191))] == [None] * 4


@pytest.mark.skipif("LIVE_IMAGES" not in os.environ, reason="needs the authors' test images")
@pytest.mark.parametrize(
    ("metric", "name", "expected"),
    [
        (fade, "fade/test_image1.png", 0.912329),
        (fade, "fade/test_image2.JPG", 2.710359),
        (fade, "fade/test_image3.jpg", 5.767439),
        (niqe, "niqe/baboon.png", 5.7296),
    ],
)
def test_the_published_images_give_their_check_values(metric, name, expected):
    file = Location.of(os.environ["LIVE_IMAGES"]) / name
    assert metric(decode(file.read(), name)) == pytest.approx(expected, abs=1e-3)
