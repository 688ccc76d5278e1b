"""A video frame as 8-bit YCbCr 4:2:0, corrected with no conversion of the whole frame to RGB.

Each block of 2x2 pixels is corrected as one RGB pixel. Its luma's detail then gets the same gain.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from raydehaze.imaging.bands import enlarged_bands, load, store
from raydehaze.imaging.guided import in_levels
from raydehaze.imaging.tensors import shrunk

_NO_COLOUR = 128.0

type Plane = NDArray[np.uint8]


@dataclass(frozen=True)
class Planes:
    luma: Plane
    blue: Plane
    red: Plane
    red_and_blue_shares: tuple[float, float]  # Of the luma.
    is_full_range: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.luma.shape

    def _from_rgb(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """The 3x3 matrix and the 3x1 offset, for levels from 0 to 255."""
        red, blue = self.red_and_blue_shares
        luma, colours = torch.tensor([red, 1 - red - blue, blue]), torch.eye(3)
        rows = luma, (colours[2] - luma) / (2 - 2 * blue), (colours[0] - luma) / (2 - 2 * red)
        spans = torch.tensor([255] * 3 if self.is_full_range else [219, 224, 224]) / 255
        offset = torch.tensor([0 if self.is_full_range else 16, _NO_COLOUR, _NO_COLOUR])
        return (torch.stack(rows) * spans[:, None]).to(device), offset[:, None].to(device)

    def _corners(self, blocks: slice) -> NDArray[np.uint16]:
        """2x2xHxW: each block's four lumas. A pair is split as one word, which is vectorised."""
        pairs = self.luma.view("<u2").reshape(len(self.blue), 2, -1)[blocks].swapaxes(0, 1)
        corners = np.empty((2, *pairs.shape), np.uint16)
        np.bitwise_and(pairs, 255, out=corners[0])
        np.right_shift(pairs, 8, out=corners[1])
        return corners

    def small(self, size: tuple[int, int], device: torch.device) -> Tensor:
        """1x3xHxW RGB in [0, 1]."""
        matrix, offset = self._from_rgb(device)
        planes = torch.stack([_shrunk(each, size) for each in (self.luma, self.blue, self.red)])
        levels = (planes.to(device).flatten(1) - offset) / 255
        rgb = (_inverse(matrix) @ levels).clamp_(0, 1).view(1, 3, *size)
        # Exactly grey, or the network's tint would be kept.
        is_grey = all(each.min() == each.max() == _NO_COLOUR for each in (self.blue, self.red))
        return rgb[:, :1].repeat(1, 3, 1, 1) if is_grey else rgb

    def corrected(self, lines: Tensor) -> Self:
        device, (height, width) = lines.device, self.blue.shape
        matrix, offset = self._from_rgb(device)
        to_rgb, shares = _inverse(matrix), matrix[:1] / matrix[0].sum()
        rgb_offset, rounding = -to_rgb @ offset, offset + 0.5
        black, white = (0, 255) if self.is_full_range else (16, 235)
        luma, chroma = np.empty((height, 2, width), "<u2"), np.empty((2, height, width), np.uint8)
        for band, maps in enlarged_bands(in_levels(lines).flatten(0, 1)[..., None], height, width):
            slope, shift = maps.flatten(1).chunk(2)
            corners = load(self._corners(band).view(np.int16), device).flatten(0, 1).flatten(1)
            mean = corners.sum(0).div_(4)
            given = [mean, *(load(each[band], device).flatten() for each in (self.blue, self.red))]
            rgb = torch.addmm(rgb_offset, to_rgb, torch.stack(given)).clamp_(0, 255)
            rgb = shift.addcmul_(slope, rgb).clamp(0, 255)
            # Where a colour is clipped, so is its detail.
            gain = shares @ slope.mul_(shift.sub_(rgb).abs_().neg_().add_(1).clamp_min_(0))
            result = torch.addmm(rounding, matrix, rgb)
            store(result[1:].clamp_(0, 255), chroma[:, band])
            corners = torch.addcmul(result[:1], gain, corners.sub_(mean)).clamp_(black, white)
            left, right = corners.short().cpu().numpy().view(np.uint16).reshape(2, 2, -1, width)
            np.bitwise_or(left, right << 8, out=luma[band].swapaxes(0, 1))
        whole = luma.view(np.uint8).reshape(self.shape)
        return replace(self, luma=whole, blue=chroma[0], red=chroma[1])


def _shrunk(plane: Plane, size: tuple[int, int]) -> Tensor:
    """Down in bytes, as if four were a pixel, which is vectorised. Across in floats."""
    height, width = plane.shape
    fours = np.pad(plane, ((0, 0), (0, -width % 4))) if width % 4 else plane
    fours = shrunk(fours.reshape(height, -1, 4), (size[0], fours.shape[1] // 4))
    rows = torch.tensor(fours.reshape(size[0], -1)[:, :width].T, dtype=torch.float32).contiguous()
    return functional.interpolate(rows[None, None], size[::-1], mode="bilinear", antialias=True)[
        0, 0
    ].T


def _inverse(matrix: Tensor) -> Tensor:
    return torch.from_numpy(np.linalg.inv(matrix.cpu().numpy())).to(matrix.device)
