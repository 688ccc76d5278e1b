"""The orthonormal half spectrum of real images, as real and imaginary parts.

ONNX has no complex numbers, and its runtimes' DFTs are slow at most sizes. So an exported graph
multiplies by DFT matrices, which it builds for whatever size it is given.
"""

import torch
from torch import Tensor
from torch.onnx import is_in_onnx_export


def self_conjugate(length: int, bins: int, device: torch.device) -> Tensor:
    """Marks frequency zero and, for an even length, the Nyquist frequency."""
    return 2 * torch.arange(bins, device=device) % length == 0


def rfft2(images: Tensor) -> tuple[Tensor, Tensor]:
    if not is_in_onnx_export():
        spectrum = torch.fft.rfft2(images, norm="ortho")
        return spectrum.real.contiguous(), spectrum.imag.contiguous()
    height, width = images.shape[-2:]
    cos, sin = _waves(width, width // 2 + 1)
    real, imaginary = images @ cos, -(images @ sin)
    cos, sin = _waves(height, height)
    return cos @ real + sin @ imaginary, cos @ imaginary - sin @ real


def irfft2(real: Tensor, imaginary: Tensor, width: int) -> Tensor:
    height, bins = real.shape[-2:]
    lone = self_conjugate(width, bins, real.device)
    if not is_in_onnx_export():
        rows = torch.fft.ifft(torch.complex(real, imaginary), dim=-2, norm="ortho")
        # An edited spectrum is no longer Hermitian, for which cuFFT's real inverse is undefined.
        rows = torch.complex(rows.real, rows.imag.masked_fill(lone, 0))
        return torch.fft.irfft(rows, width, norm="ortho")
    cos, sin = _waves(height, height)
    real, imaginary = cos @ real - sin @ imaginary, cos @ imaginary + sin @ real
    cos, sin = (each * (2 - lone.float()) for each in _waves(width, bins))
    return real @ cos.transpose(0, 1) - imaginary @ sin.transpose(0, 1)


def roll_rows(spectrum: Tensor, by: int) -> Tensor:
    height = spectrum.shape[-2]
    return spectrum.index_select(
        -2, (torch.arange(height, device=spectrum.device) + height - by) % height
    )


def _waves(length: int, bins: int) -> tuple[Tensor, Tensor]:
    size = torch.ones(length).sum()  # As a float, in a way that tracing follows.
    angles = (torch.arange(length)[:, None] * torch.arange(bins) % length) * (2 * torch.pi / size)
    return angles.cos() / size.sqrt(), angles.sin() / size.sqrt()
