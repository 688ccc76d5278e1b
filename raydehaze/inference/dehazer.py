"""One contract for every model: shrink if need be, pad, run, crop, clamp."""

import contextlib
import copy
import math
from typing import overload

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from raydehaze.errors import UserError
from raydehaze.imaging.files import Pixels, check_size, to_pixels, with_pixels
from raydehaze.imaging.guided import apply_correction, fit_correction
from raydehaze.imaging.resize import rescale, working_scale
from raydehaze.imaging.tensors import pad_to_multiple, quantise, to_tensor
from raydehaze.inference.compute import Compute
from raydehaze.inference.memory import reusing_freed_memory
from raydehaze.models.base import Model

# An image above full HD is run at the second size, at which fp32 too stays under 4 GB.
MOST_NETWORK_PIXELS, SHRUNKEN_PIXELS = 1920 * 1088, 1 << 20
REALTIME_SIZE = 256
_MOST_PIXELS_FOR_REUSE = 1 << 19  # Above this, the gaps in reused memory add gigabytes.
# Raised when stored models come to give other pictures, so that old results are not mixed in.
ROUTE_VERSION = 2


class Dehazer:
    """Call it on a uint8 HxWx3 RGB array or a PIL image, of any size, to get the same back."""

    def __init__(self, model: Model, working_size: int | None, compute: Compute) -> None:
        self.model = compute.place(model).eval()
        self.working_size = working_size
        self.compute = compute

    def in_realtime(self) -> "Dehazer":
        """The same model, at a working size that a live picture can afford."""
        quick = copy.copy(self)
        quick.working_size = min(self.working_size or REALTIME_SIZE, REALTIME_SIZE)
        return quick

    @overload
    def __call__(self, hazy: Pixels, *, steps: int | None = None, seed: int = 0) -> Pixels: ...

    @overload
    def __call__(
        self, hazy: Image.Image, *, steps: int | None = None, seed: int = 0
    ) -> Image.Image: ...

    @torch.inference_mode()
    def __call__(
        self, hazy: Pixels | Image.Image, *, steps: int | None = None, seed: int = 0
    ) -> Pixels | Image.Image:
        """`steps` and `seed` steer a diffusion model's sampler; other models ignore them."""
        if isinstance(hazy, Image.Image):
            check_size(*hazy.size, "The image")
            return with_pixels(hazy, self(to_pixels(hazy), steps=steps, seed=seed))
        _check_array(hazy)
        check_options(self.model, steps, seed)
        small = self.shrink(hazy)
        clear = self.run(small, steps, seed).clamp(0, 1)
        if small.shape[2:] == hazy.shape[:2]:
            return quantise(clear)
        return apply_correction(fit_correction(small, clear), hazy)

    def shrink(self, pixels: Pixels) -> Tensor:
        """The image as the network sees it: 1xCxHxW in [0, 1], on its device."""
        height, width = pixels.shape[:2]
        scale = working_scale(height, width, self.working_size)
        if height * width * scale**2 > MOST_NETWORK_PIXELS:
            scale = math.sqrt(SHRUNKEN_PIXELS / (height * width))
        return to_tensor(rescale(pixels, scale), self.compute.device)

    @torch.inference_mode()
    def run(self, images: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        """The model's fp32 output for a tensor of any size."""
        is_modest = images[:, 0].numel() <= _MOST_PIXELS_FOR_REUSE
        reuse = reusing_freed_memory() if is_modest else contextlib.nullcontext()
        with self.compute.autocast(), reuse:
            padded = pad_to_multiple(images, self.model.size_multiple)
            output = self.model.predict(padded, steps, seed)
        return output[..., : images.shape[2], : images.shape[3]].float()


def check_options(model: Model, steps: int | None, seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise UserError(f"The seed must be from 0 to 2^63 - 1, not {seed}.")
    if steps is not None:
        model.check_steps(steps)


def _check_array(hazy: object) -> None:
    if not isinstance(hazy, np.ndarray):
        raise UserError(f"Give a PIL image or a uint8 HxWx3 array, not a {type(hazy).__name__}.")
    if hazy.dtype != np.uint8 or hazy.ndim != 3 or hazy.shape[2] != 3:
        raise UserError(f"Give a uint8 HxWx3 RGB array, not {hazy.dtype} of shape {hazy.shape}.")
    check_size(hazy.shape[1], hazy.shape[0], "The image")
