"""Losses between an estimate of the clear image and the real one."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.config.fields import setting
from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import SSIM_WINDOW, ssim_map

_ROUNDING_VARIANCE = 1 / (12 * 255**2)  # It keeps the gradient finite at no error.


@dataclass(frozen=True)
class ImageLoss:
    l1: float = setting(0.0, "Weight of the mean absolute error.", least=0)
    rms: float = setting(
        0.0, "Weight of each image's root mean square error, which is near to PSNR.", least=0
    )
    ssim: float = setting(0.0, "Weight of 1 - SSIM.", least=0)
    fourier: float = setting(
        0.0, "Weight of L1 on the spectrum's real and imaginary parts.", least=0
    )

    @property
    def is_on(self) -> bool:
        return any(getattr(self, name) for name in _TERMS)

    def terms(self, estimate: Tensor, clear: Tensor) -> dict[str, Tensor]:
        """The weighted terms that are switched on, for NxCxHxW in [0, 1]."""
        weights = {name: getattr(self, name) for name in _TERMS}
        return {name: w * _TERMS[name](estimate, clear) for name, w in weights.items() if w}


@dataclass(frozen=True)
class RequiredImageLoss(ImageLoss):
    def __post_init__(self) -> None:
        if not self.is_on:
            terms = ", ".join(f"loss.{name}" for name in _TERMS)
            raise UserError(f"There is no loss: set one of {terms} above 0.")


def _rms_loss(estimate: Tensor, clear: Tensor) -> Tensor:
    return ((estimate - clear).square().mean((1, 2, 3)) + _ROUNDING_VARIANCE).sqrt().mean()


def _ssim_loss(estimate: Tensor, clear: Tensor) -> Tensor:
    if (lacking := SSIM_WINDOW - min(clear.shape[2:])) > 0:  # The coarse scales of a small crop.
        margins = [0, lacking, 0, lacking]
        estimate, clear = (functional.pad(i, margins, "replicate") for i in (estimate, clear))
    return 1 - ssim_map(estimate, clear).mean()


def _fourier_loss(estimate: Tensor, clear: Tensor) -> Tensor:
    return torch.view_as_real(torch.fft.rfft2(estimate - clear)).abs().mean()


_TERMS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "l1": functional.l1_loss,
    "rms": _rms_loss,
    "ssim": _ssim_loss,
    "fourier": _fourier_loss,
}
