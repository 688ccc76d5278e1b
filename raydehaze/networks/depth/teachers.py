"""The ways to label a pair with depth. Each gives an 8-bit map: 0 is nearest, 255 farthest."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from raydehaze.data.dataset import Dataset, Pair
from raydehaze.data.loading import crop_border
from raydehaze.errors import UserError
from raydehaze.imaging.depth import depth_from_pair, stretch
from raydehaze.imaging.files import Pixels, decode_map
from raydehaze.imaging.resize import rescale, working_scale
from raydehaze.imaging.tensors import quantise, to_tensor
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.storage.location import Location


@dataclass(frozen=True)
class PairFit:
    size: int

    def __call__(self, dataset: Dataset, pair: Pair) -> Pixels:
        scale = working_scale(*dataset.size(pair), self.size)
        hazy, clear = (to_tensor(rescale(image, scale)) for image in dataset.read(pair).values())
        return quantise(stretch(depth_from_pair(hazy, clear)))


@dataclass(frozen=True)
class GivenMap:
    inverse: bool

    def __call__(self, dataset: Dataset, pair: Pair) -> Pixels:
        name = str(pair.depth)
        file = dataset.images.file(name)
        return quantise(read_depth_map(file, name, dataset.size(pair), self.inverse))


def read_depth_map(file: bytes, name: str, size: tuple[int, ...], inverse: bool) -> Tensor:
    """1x1xHxW from 0 to 1, for an image of `size`. It may be smaller, but of the same shape."""
    values, (height, width) = crop_border(decode_map(file, name), size), size
    if abs(values.shape[1] / values.shape[0] * height / width - 1) > 0.02:
        raise UserError(f"{name} has another shape than its image, {width}x{height}.")
    depth = torch.tensor(values)[None, None]
    return stretch(-depth if inverse else depth)


@dataclass(frozen=True)
class Estimate:
    """A depth model's reading of the pair's `hazy` or `clear` image."""

    bundle: Location
    weights: str  # Their hash, so that a process never reuses an older model from this place.
    column: str
    device: str
    precision: str

    def __call__(self, dataset: Dataset, pair: Pair) -> Pixels:
        # Many hazy images share one clear image, and come one after another.
        return _estimate(self, dataset, getattr(pair, self.column))


@functools.lru_cache(1)
def _estimate(how: Estimate, dataset: Dataset, name: str) -> Pixels:
    estimator = _load(how.bundle, how.weights, how.device, how.precision)
    return quantise(estimator.run(estimator.shrink(dataset.images.read(name))))


@functools.lru_cache(1)
def _load(folder: Location, weights: str, device: str, precision: str) -> Dehazer:
    bundle = Bundle.load(folder)
    return Dehazer(bundle.model, bundle.working_size, Compute.choose(device, precision))
