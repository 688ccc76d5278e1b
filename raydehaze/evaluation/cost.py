"""A model's size and work."""

import warnings

import torch
from fvcore.nn import FlopCountAnalysis
from torch import Tensor, nn

from raydehaze.models.base import Model

SIDE = 256


class _Prediction(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, hazy: Tensor) -> Tensor:
        return self.model.predict(hazy)


def count_parameters(model: Model) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def count_macs(model: Model) -> int:
    """Multiply-accumulates to dehaze 256x256 pixels, as fvcore counts them: without FFTs."""
    analysis = FlopCountAnalysis(_Prediction(model).eval(), torch.zeros(1, 3, SIDE, SIDE))
    analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        return int(analysis.total())
