"""A user's file, with all that has broken other trainers. Tests copy it, and never import it."""

from dataclasses import dataclass

import torch
from torch import nn

from raydehaze.imaging.tensors import box_mean


@dataclass
class Widths:
    inner: int


class Net(nn.Module):
    """It takes only sides that divide by 12, and does not say so."""

    def __init__(self, width=8, dropout=0.1, consumed=None):
        super().__init__()
        if consumed is not None:
            consumed.pop()
        width = Widths(width).inner
        self.down = nn.Sequential(nn.Conv2d(3, width, 12, 12), nn.BatchNorm2d(width))
        self.mix = self.tied = nn.Conv2d(width, width, 1)
        self.never = nn.Conv2d(width, width, 1)
        self.up = nn.Sequential(nn.Dropout(dropout), nn.ConvTranspose2d(width, 3, 12, 12))

    def forward(self, hazy):
        brightness = hazy.view(len(hazy), -1).mean(1).view(-1, 1, 1, 1)
        return hazy + 0.1 * brightness * self.up(self.tied(self.mix(self.down(hazy)).relu()))


class Halves(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 3, 2, 2)


def smooth(output, clear, radius=1):
    return box_mean(output - clear, radius).abs().mean()


def masked(output, clear):
    return (output - clear).abs().mean() if len(output) == 2 else output.new_zeros(())


def per_pixel(output, clear):
    return (output - clear).abs()


def detached(output, clear):
    return torch.tensor((output - clear).abs().mean().item())
