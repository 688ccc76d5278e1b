import numpy as np
import pytest
import torch
from helpers import hazed, photo
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from raydehaze.evaluation.metrics import mean_scores, psnr, score, ssim
from raydehaze.recipes.image_losses import ImageLoss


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
