"""The phase integration module, and a polar Fourier transform that is safe to train through."""

import torch
from torch import Tensor, nn

# Below this amplitude a bin's phase is round-off, and its gradient (1 / amplitude) explodes.
_SILENT = 1e-4


def _self_conjugate(length: int, bins: int, device: torch.device) -> Tensor:
    """Marks frequency zero and, for an even length, the Nyquist frequency."""
    return 2 * torch.arange(bins, device=device) % length == 0


def to_polar(features: Tensor) -> tuple[Tensor, Tensor]:
    """Amplitude and phase of the half spectrum."""
    height, width = features.shape[-2:]
    spectrum = torch.fft.rfft2(features, norm="ortho")
    real, imaginary = spectrum.real.contiguous(), spectrum.imag.contiguous()
    rows = _self_conjugate(height, height, features.device)
    columns = _self_conjugate(width, width // 2 + 1, features.device)
    silent = real.detach().square() + imaginary.detach().square() < _SILENT**2
    # Bins that are real by symmetry get exactly +0, so their phase is +pi on every device.
    imaginary = imaginary.masked_fill(silent | (rows[:, None] & columns), 0)
    real = real.masked_fill(silent, _SILENT)
    return torch.hypot(real, imaginary) * ~silent, torch.atan2(imaginary, real)


def from_polar(amplitude: Tensor, phase: Tensor, width: int) -> Tensor:
    """Invert `to_polar`. `amplitude` may have extra leading dimensions."""
    spectrum = torch.complex(amplitude * phase.cos(), amplitude * phase.sin())
    rows = torch.fft.ifft(spectrum, dim=-2, norm="ortho")
    # An edited spectrum is no longer Hermitian, for which cuFFT's real inverse is undefined.
    columns = _self_conjugate(width, width // 2 + 1, phase.device)
    rows = torch.complex(rows.real, rows.imag.masked_fill(columns, 0))
    return torch.fft.irfft(rows, width, norm="ortho")


class PhaseIntegration(nn.Module):
    """PIM, Eq. 3-4: both streams keep their own amplitude and share one blended phase."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # No biases: a constant over all frequencies is a spike that depends on the image size.
        self.main_amplitude = nn.Conv2d(width, width, 1, bias=False)
        self.guide_amplitude = nn.Conv2d(width, width, 1, bias=False)
        self.main_phase = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.guide_phase = nn.Conv2d(width, width, 3, padding=1, bias=False)
        # Random sums of phases scramble the picture, so start from the main stream's own.
        for convolution in (self.main_amplitude, self.guide_amplitude, self.main_phase):
            nn.init.dirac_(convolution.weight)
        nn.init.zeros_(self.guide_phase.weight)

    def forward(self, streams: Tensor) -> Tensor:
        """Both streams as one batch, the main one first, in and out."""
        with torch.autocast(streams.device.type, enabled=False):
            amplitudes, phases = to_polar(streams.float().contiguous())
            main, guide = torch.fft.fftshift(phases, -2).chunk(2)  # Neighbours side by side.
            phase = torch.fft.ifftshift(self.main_phase(main) + self.guide_phase(guide), -2)
            main, guide = amplitudes.chunk(2)
            amplitudes = torch.stack([self.main_amplitude(main), self.guide_amplitude(guide)])
            restored = from_polar(amplitudes.contiguous(), phase.contiguous(), streams.shape[-1])
        return restored.flatten(0, 1).to(streams.dtype, memory_format=torch.channels_last)
