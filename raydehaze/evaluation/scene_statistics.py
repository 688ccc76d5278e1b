"""What FADE and NIQE share: local normalisation, and LIVE's statistics of natural scenes."""

import functools
import json
from importlib import resources

import torch
from torch import Tensor

_BLOCK = 32
_ROUND_OFF = 1e-9


@functools.cache
def published(name: str) -> tuple[Tensor, Tensor]:
    """A mean and a covariance. `live/NOTICE` has their source and terms."""
    text = resources.files(__package__).joinpath("live", "statistics.json").read_text()
    model = json.loads(text)[name]
    return torch.tensor(model["mean"], dtype=torch.double), torch.tensor(
        model["covariance"], dtype=torch.double
    )


def correlate(padded: Tensor, taps: Tensor, dim: int) -> Tensor:
    """Along dim 0 or 1 of a matrix, without padding.

    As products with a band matrix, which are several times as quick as a one-channel convolution.
    """
    reach, length = len(taps) - 1, padded.shape[dim] - len(taps) + 1
    band = torch.zeros(_BLOCK, _BLOCK + reach, dtype=padded.dtype)
    band.as_strided((_BLOCK, len(taps)), (_BLOCK + reach + 1, 1)).copy_(taps)
    result = padded.new_empty((length, padded.shape[1]) if dim == 0 else (len(padded), length))
    for start in range(0, length, _BLOCK):
        count = min(_BLOCK, length - start)
        weights, part = band[:count, : count + reach], padded.narrow(dim, start, count + reach)
        factors = (weights, part) if dim == 0 else (part, weights.T)
        torch.mm(*factors, out=result.narrow(dim, start, count))
    return result


def with_edges(image: Tensor, rows: range, margin: int = 3) -> Tensor:
    """Those rows of a matrix and a margin all round, repeating its edges where it ends."""
    part = image[torch.arange(rows.start - margin, rows.stop + margin).clamp(0, len(image) - 1)]
    left, right = (edge.expand(-1, margin) for edge in (part[:, :1], part[:, -1:]))
    return torch.cat([left, part, right], 1)


def normalise(padded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The MSCN map, local mean and local deviation of a grey image with a margin of 3.

    In double precision: in a flat place the variance is a small difference of large numbers.
    """
    padded = padded.double()
    taps = (-torch.arange(-3.0, 4, dtype=torch.double).square() / (2 * (7 / 6) ** 2)).softmax(0)
    mean, square = (
        correlate(correlate(each, taps, 0), taps, 1) for each in (padded, padded * padded)
    )
    deviation = square.addcmul_(mean, mean, value=-1).float().abs_().sqrt_()
    difference = torch.hardshrink((padded[3:-3, 3:-3] - mean).float(), _ROUND_OFF)
    return difference.div_(deviation + 1), mean.float(), deviation
