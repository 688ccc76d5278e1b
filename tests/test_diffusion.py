import diffusers
import pytest
import torch
from diffusers.training_utils import compute_snr

from raydehaze.diffusion.process import (
    Process,
    add_noise,
    alpha_bars,
    min_snr_weight,
    target_of,
)
from raydehaze.diffusion.sampler import Sampler, sample, seeded_noise, timesteps
from raydehaze.errors import UserError

THEIR_NAMES = {"linear": "linear", "cosine": "squaredcos_cap_v2", "sigmoid": "sigmoid"}
KINDS = ["epsilon", "v_prediction", "sample"]
SPACINGS = ["trailing", "leading", "linspace"]


def images(seed):
    return torch.rand(1, 3, 6, 5, generator=torch.Generator().manual_seed(seed)) * 2 - 1


def clip(values):
    return values.clamp(-1, 1)


@pytest.mark.parametrize("schedule", THEIR_NAMES)
@pytest.mark.parametrize("zero", [False, True])
@pytest.mark.parametrize("ends", [(1e-4, 0.02), (8e-4, 0.012)])
def test_schedules_equal_diffusers(schedule, zero, ends):
    ours = Process(1000, schedule, *ends, zero_terminal_snr=zero, prediction_type="sample")
    theirs = diffusers.DDPMScheduler(
        1000, *ends, THEIR_NAMES[schedule], rescale_betas_zero_snr=zero
    )
    torch.testing.assert_close(alpha_bars(ours), theirs.alphas_cumprod, atol=2e-6, rtol=1e-4)
    assert (alpha_bars(ours)[-1] == 0) == zero


def test_the_cosines_ends_cut_a_piece_from_its_curve():
    whole = alpha_bars(Process(1000, "cosine"))
    piece = alpha_bars(Process(600, "cosine", cosine_start=0.2, cosine_end=0.8))
    torch.testing.assert_close(piece, whole[200:800] / whole[199])


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("steps", [2, 3, 7, 25, 1000])
def test_timesteps_equal_diffusers(spacing, steps):
    theirs = diffusers.DDIMScheduler(timestep_spacing=spacing)
    theirs.set_timesteps(steps)
    assert timesteps(Process(), Sampler(steps, spacing)) == theirs.timesteps.tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("eta", [0, 0.6, 1])
@pytest.mark.parametrize(("spacing", "steps"), [("trailing", 4), ("leading", 25)])
def test_ddim_walks_the_same_path_as_diffusers(kind, eta, spacing, steps):
    zero, path = kind != "epsilon" and eta < 1, []  # With both, diffusers gives NaN.

    def denoise(noisy, step):
        path.append(noisy)
        return torch.sin(noisy + step / 300)

    process = Process(prediction_type=kind, zero_terminal_snr=zero)
    result = sample(
        denoise, process, Sampler(steps, spacing, eta), images(0), clip, seeded_noise(5)
    )
    ours, generator = [*path, result], torch.Generator().manual_seed(5)

    theirs = diffusers.DDIMScheduler(
        prediction_type=kind, timestep_spacing=spacing, rescale_betas_zero_snr=zero
    )
    theirs.set_timesteps(steps)
    torch.testing.assert_close(ours[0], torch.randn(result.shape, generator=generator))
    for step, now, then in zip(theirs.timesteps, ours[:-1], ours[1:], strict=True):
        expected = theirs.step(denoise(now, step), step, now, eta, True, generator).prev_sample
        torch.testing.assert_close(then, expected, atol=3e-4, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("start", ["noise", "hazy"])
@pytest.mark.parametrize(("steps", "eta"), [(1, 0), (4, 1), (25, 0)])
def test_an_oracle_denoiser_recovers_the_clean_image(kind, start, steps, eta):
    process = Process(prediction_type=kind, zero_terminal_snr=kind != "epsilon")
    clean, levels = images(1), alpha_bars(process)

    def oracle(noisy, step):
        noise = (noisy - levels[step].sqrt() * clean) / (1 - levels[step]).sqrt()
        return target_of(kind, clean, noise, levels[step])

    sampler = Sampler(steps, eta=eta, start=start, strength=0.6)
    result = sample(oracle, process, sampler, images(2), clip, seeded_noise(0))
    torch.testing.assert_close(result, clean, atol=2e-4, rtol=0)


def test_a_start_from_the_hazy_image_is_that_image_noised():
    seen = []

    def denoise(noisy, step):
        seen.append((noisy, step))
        return noisy

    sample(
        denoise, Process(), Sampler(1, start="hazy", strength=0.3), images(0), clip, seeded_noise(4)
    )
    noise = torch.randn(1, 3, 6, 5, generator=torch.Generator().manual_seed(4))
    expected = diffusers.DDPMScheduler().add_noise(images(0), noise, torch.tensor([299]))
    assert seen[0][1] == 299
    torch.testing.assert_close(seen[0][0], expected)


def test_targets_and_min_snr_weights_equal_diffusers():
    theirs, steps = diffusers.DDPMScheduler(), torch.tensor([20, 400, 999])
    clean, noise = torch.randn(2, 3, 3, 4, 4)
    level = alpha_bars(Process())[steps].view(-1, 1, 1, 1)
    torch.testing.assert_close(
        add_noise(clean, noise, level), theirs.add_noise(clean, noise, steps)
    )
    velocity = theirs.get_velocity(clean, noise, steps)
    torch.testing.assert_close(target_of("v_prediction", clean, noise, level), velocity)
    snr = compute_snr(theirs, steps)
    for kind, divisor in zip(KINDS, (snr, snr + 1, 1), strict=True):
        weight = min_snr_weight(kind, level.flatten(), 5)
        torch.testing.assert_close(weight, snr.clamp_max(5) / divisor, rtol=1e-3, atol=0)


def test_noise_prediction_with_zero_terminal_snr_is_refused():
    with pytest.raises(UserError, match="epsilon cannot work with zero terminal SNR"):
        Process(zero_terminal_snr=True)
