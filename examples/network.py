"""A network and a loss of your own. From this folder:

raydehaze train custom data.uri=PAIRS model.target=network.py:TinyUNet model.args.width=24 \\
    loss.extra.edges.target=network.py:edge_loss loss.extra.edges.weight=0.5
"""

import torch
from torch import Tensor, nn


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, padding_mode="replicate")
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.GELU())


class TinyUNet(nn.Module):
    """Nx3xHxW RGB in [0, 1] to the same. It predicts a gain and an offset for each pixel."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.fine = block(3, width)
        self.coarse = nn.Sequential(
            block(width, width, 2), block(width, width, 2), block(width, width)
        )
        self.head = nn.Conv2d(3 * width, 6, 1)
        for parameter in self.head.parameters():  # It starts by changing nothing.
            nn.init.zeros_(parameter)

    def forward(self, hazy: Tensor) -> Tensor:
        coarse = self.coarse(fine := self.fine(hazy))
        wide = nn.functional.interpolate(coarse, scale_factor=4, mode="bilinear")
        overall = coarse.mean((2, 3), keepdim=True).expand_as(wide)
        gain, offset = self.head(torch.cat([fine, wide, overall], 1)).chunk(2, 1)
        return hazy + gain * hazy + offset


def edge_loss(output: Tensor, clear: Tensor) -> Tensor:
    error = output - clear
    return error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
