"""The phase integration module, and a polar Fourier transform that is safe to train through."""

import torch
from torch import Tensor, nn

from raydehaze.networks.sgdn.fourier import irfft2, rfft2, roll_rows, self_conjugate

# Below this amplitude a bin's phase is round-off, and its gradient (1 / amplitude) explodes.
_SILENT = 1e-4


def to_polar(features: Tensor) -> tuple[Tensor, Tensor]:
    """Amplitude and phase of the half spectrum, without the mean.

    The mean has no structure to share, and its sign would flip the other stream's whole channel.
    """
    height, width = features.shape[-2:]
    real, imaginary = rfft2(features)
    rows = self_conjugate(height, height, features.device)
    columns = self_conjugate(width, width // 2 + 1, features.device)
    bins = (torch.arange(count, device=real.device) for count in real.shape[-2:])
    is_mean = next(bins)[:, None] + next(bins) == 0
    silent = (real.detach().square() + imaginary.detach().square() < _SILENT**2) | is_mean
    # Bins that are real by symmetry get exactly +0, so their phase is +pi on every device.
    imaginary = imaginary.masked_fill(silent | (rows[:, None] & columns), 0)
    real = real.masked_fill(silent, _SILENT)
    amplitude = torch.addcmul(real * real, imaginary, imaginary).sqrt()
    return amplitude.masked_fill(silent, 0), torch.atan2(imaginary, real)


def from_polar(amplitude: Tensor, phase: Tensor, width: int) -> Tensor:
    """Invert `to_polar`. `amplitude` may have extra leading dimensions."""
    return irfft2(amplitude * phase.cos(), amplitude * phase.sin(), width)


def _without_seam(phase: Tensor) -> Tensor:
    """The phase itself up to 3/4 pi, and from there back to 0 at pi.

    A weighted sum of raw phases jumps when rounding moves one of them from +pi to -pi.
    """
    room = 3 * (torch.pi - phase.abs())
    return phase.clamp(-room, room)


class PhaseIntegration(nn.Module):
    """PIM, Eq. 3-4: both streams keep their own amplitude and share one blended phase."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # No biases: a constant over all frequencies is a spike that depends on the image size.
        self.main_amplitude = nn.Conv2d(width, width, 1, bias=False)
        self.guide_amplitude = nn.Conv2d(width, width, 1, bias=False)
        self.main_phase = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.guide_phase = nn.Conv2d(width, width, 3, padding=1, bias=False)
        # Random sums of phases scramble the picture, so the blend starts as the main stream's own.
        for amplitude in (self.main_amplitude, self.guide_amplitude):
            nn.init.dirac_(amplitude.weight)
        for phase in (self.main_phase, self.guide_phase):
            nn.init.zeros_(phase.weight)

    def forward(self, streams: Tensor) -> Tensor:
        """Both streams as one batch, the main one first, in and out."""
        with torch.autocast(streams.device.type, enabled=False):
            features = streams.float().contiguous()
            amplitudes, phases = to_polar(features)
            half = phases.shape[-2] // 2  # Puts the rows in order of frequency.
            main, guide = roll_rows(_without_seam(phases), half).chunk(2)
            shift = roll_rows(self.main_phase(main) + self.guide_phase(guide), -half)
            phase = phases.chunk(2)[0] + shift
            varying = from_polar(self._restore(amplitudes), phase, streams.shape[-1])
            restored = varying + self._restore(features.mean((2, 3), keepdim=True))
        return restored.flatten(0, 1).to(streams.dtype, memory_format=torch.channels_last)

    def _restore(self, amplitudes: Tensor) -> Tensor:
        main, guide = amplitudes.chunk(2)
        return torch.stack([self.main_amplitude(main), self.guide_amplitude(guide)]).contiguous()
