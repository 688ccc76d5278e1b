"""A model's size and work."""

import warnings

import torch
from torch import Tensor, nn

from raydehaze.imaging.tensors import pad_to_multiple
from raydehaze.inference.model import Model

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # Of TorchScript's end.
    from fvcore.nn import FlopCountAnalysis

SIDE = 256


class _Prediction(nn.Module):
    def __init__(self, model: Model, steps: int | None) -> None:
        super().__init__()
        self.model, self.steps = model, steps

    def forward(self, hazy: Tensor) -> Tensor:
        return self.model.predict(hazy, self.steps)


def count_parameters(model: Model) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def count_macs(model: Model) -> dict[str, int]:
    """Multiply-accumulates to dehaze 256x256 pixels, as fvcore counts them: without FFTs."""
    if model.default_steps is None:
        return {"macs": _trace(model, None)}
    first = _trace(model, 1)
    each = _trace(model, 2) - first
    return {"macs": first + (model.default_steps - 1) * each, "macs_per_step": each}


def _trace(model: Model, steps: int | None) -> int:
    hazy = pad_to_multiple(torch.zeros(1, 3, SIDE, SIDE), model.size_multiple)
    analysis = FlopCountAnalysis(_Prediction(model, steps).eval(), hazy)
    analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        return int(analysis.total())
