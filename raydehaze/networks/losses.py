"""Losses between an estimate of the clear image and the real one."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.config.code import Target, blamed_on
from raydehaze.config.fields import setting
from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import SSIM_WINDOW, ssim_map
from raydehaze.layers.own import build_callable

_ROUNDING_VARIANCE = 1 / (12 * 255**2)  # It keeps the gradient finite at no error.


type Term = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class ExtraLoss:
    target: Target | None = setting(None, "Your function or class: `(output, clear) -> scalar`.")
    weight: float = setting(1.0, "Its weight.", least=0)
    args: dict[str, Any] = setting({}, "Its keyword arguments.")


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
    extra: dict[str, ExtraLoss] = setting(
        {}, "Your own terms: `NAME.target`, `NAME.weight` and `NAME.args.*`."
    )

    def __post_init__(self) -> None:
        for name, extra in self.extra.items():
            if name in (*_TERMS, "total", "denoising") or not re.fullmatch(r"[\w-]+", name):
                raise UserError(f"loss.extra.{name}: choose a plain name that no other term has.")
            if extra.target is None:
                raise UserError(f"loss.extra.{name} needs loss.extra.{name}.target=FILE.py:NAME.")

    @property
    def is_on(self) -> bool:
        return any(getattr(self, name) for name in _TERMS) or self.has_extra

    @property
    def has_extra(self) -> bool:
        return any(extra.weight for extra in self.extra.values())

    def terms(self, estimate: Tensor, clear: Tensor) -> dict[str, Tensor]:
        """The weighted built-in terms that are switched on, for NxCxHxW in [0, 1]."""
        weights = {name: getattr(self, name) for name in _TERMS}
        return {name: w * _TERMS[name](estimate, clear) for name, w in weights.items() if w}


class ExtraTerms:
    """The user's own terms. Each is built at its first use, so loading a recipe runs none."""

    def __init__(self, loss: ImageLoss) -> None:
        self._extra = {name: extra for name, extra in loss.extra.items() if extra.weight}
        self._built: dict[str, Term] = {}

    def __call__(self, estimate: Tensor, clear: Tensor) -> dict[str, Tensor]:
        terms = {}
        for name, extra in self._extra.items():
            assert extra.target
            if name not in self._built:
                self._built[name] = build_callable(
                    extra.target, copy.deepcopy(extra.args), clear.device
                )
            with blamed_on(extra.target, "fails on (output, clear)"):
                term = self._built[name](estimate.contiguous(), clear.contiguous())
            if not isinstance(term, Tensor) or term.numel() != 1:
                given = f"the shape {list(term.shape)}" if isinstance(term, Tensor) else repr(term)
                raise UserError(f"{extra.target} must return a scalar tensor, not {given:.80}.")
            terms[name] = extra.weight * term.float().squeeze()
        return terms

    def check(self, side: int) -> None:
        """Only here must each have a gradient: in training, a masked term may be constant."""
        estimate, clear = torch.rand(2, 2, 3, side, side)
        for name, term in self(estimate.requires_grad_(), clear).items():
            if not term.requires_grad:
                raise UserError(f"loss.extra.{name} has no gradient, so it would teach nothing.")


@dataclass(frozen=True)
class RequiredImageLoss(ImageLoss):
    def __post_init__(self) -> None:
        super().__post_init__()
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


_TERMS: dict[str, Term] = {
    "l1": functional.l1_loss,
    "rms": _rms_loss,
    "ssim": _ssim_loss,
    "fourier": _fourier_loss,
}
