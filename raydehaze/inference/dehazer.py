"""One contract for every model: shrink if need be, pad, run, crop, clamp."""

import contextlib
import copy
import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from raydehaze.errors import UserError
from raydehaze.imaging.files import read_picture
from raydehaze.imaging.formats import pillow
from raydehaze.imaging.guided import apply_correction, fit_correction
from raydehaze.imaging.picture import Levels, Picture, check_size
from raydehaze.imaging.tensors import pad_to_multiple, quantise, shrunk, to_tensor
from raydehaze.inference.compute import Compute
from raydehaze.inference.memory import reusing_freed_memory
from raydehaze.inference.model import Model
from raydehaze.inference.tensor_route import check_tensor, dehaze_batch
from raydehaze.storage.location import Location

# An image above full HD is run at the second size, at which fp32 too stays under 4 GB.
MOST_NETWORK_PIXELS, SHRUNKEN_PIXELS = 1920 * 1088, 1 << 20
REALTIME_SIZE = 256
_MOST_PIXELS_FOR_REUSE = 1 << 19  # Above this, the gaps in reused memory add gigabytes.
# Raised when stored models come to give other pictures, so that old results are not mixed in.
ROUTE_VERSION = 2
MOST_STRENGTH = 2


class Dehazer:
    """Call it on an image of any size, or on several, to get the same kind back."""

    def __init__(self, model: Model, working_size: int | None, compute: Compute) -> None:
        self.model = compute.place(model).eval()
        self.working_size = working_size
        self.compute = compute
        self.strength = 1.0

    def in_realtime(self) -> "Dehazer":
        """The same model, at a working size that a live picture can afford."""
        quick = copy.copy(self)
        quick.working_size = min(self.working_size or REALTIME_SIZE, REALTIME_SIZE)
        return quick

    def with_strength(self, strength: float) -> "Dehazer":
        """The same model, with its change scaled: 0 gives the input, and 1 its own result."""
        check_strength(strength)
        scaled = copy.copy(self)
        scaled.strength = strength
        return scaled

    @torch.no_grad()
    def __call__(
        self, hazy: Any, *, steps: int | None = None, seed: int = 0, strength: float | None = None
    ) -> Any:
        """`hazy` is a PIL image, a uint8 HxWx3 or NxHxWx3 array, a float 3xHxW or Nx3xHxW tensor
        in [0, 1], a file's path or URI, which gives a PIL image, or a list of any of those.

        `steps` and `seed` steer a diffusion model's sampler; other models ignore them.
        """
        check_options(self.model, steps, seed)
        chosen = self if strength is None else self.with_strength(strength)
        return chosen._in_kind(hazy, steps, seed)

    def _in_kind(self, hazy: Any, steps: int | None, seed: int) -> Any:
        dehaze = functools.partial(self._in_kind, steps=steps, seed=seed)
        estimate = functools.partial(self.estimate, steps=steps, seed=seed)
        if isinstance(hazy, list | tuple):
            results = [dehaze(each) for each in hazy]
            return results if isinstance(hazy, list) else tuple(results)
        restore = functools.partial(self._restore, estimate=estimate)
        if isinstance(hazy, Picture):
            return hazy.changed(restore)
        if isinstance(hazy, str | os.PathLike):
            picture = read_picture((file := Location.of(hazy)).read(), file.uri)
            if len([frame for frame in picture.frames if frame.colours]) > 1:
                raise UserError(f"{file} has several frames. Use raydehaze.dehaze to keep them.")
            clear = picture.frames[0].changed(restore)  # In 8 bits, so that it saves as anything.
            clear = clear if clear.is_8_bit else clear.converted(np.uint8)
            return pillow.image_of(clear, picture.metadata)
        if isinstance(hazy, Image.Image):
            check_size(*hazy.size, "The image")
            return pillow.image_of(pillow.frame_of(hazy).changed(restore), pillow.metadata_of(hazy))
        if isinstance(hazy, Tensor):
            check_tensor(hazy)
            batch, seen = hazy if hazy.ndim == 4 else hazy[None], self.seen(*hazy.shape[-2:])
            return dehaze_batch(batch, seen, estimate, self.compute.device).view(hazy.shape)
        if isinstance(hazy, np.ndarray) and hazy.ndim == 4 and len(hazy):
            return np.stack(dehaze(list(hazy)))
        _check_array(hazy)
        return restore(hazy)

    def _restore(self, hazy: Levels, estimate: Callable[[Tensor], Tensor]) -> Levels:
        clear = estimate(small := self.shrink(hazy))
        if small.shape[2:] == hazy.shape[:2]:
            return quantise(clear, hazy)
        return apply_correction(fit_correction(small, clear), hazy)

    def seen_size(self, size: Tensor) -> Tensor:
        """The height and width that the network sees. In tensors, so that it can be traced."""
        scale = ((self.working_size or 2**31) / (size := size.double()).min()).clamp_max(1)
        area = size[0] * size[1]
        is_vast = area * scale**2 > MOST_NETWORK_PIXELS
        scale = torch.where(is_vast, (SHRUNKEN_PIXELS / area).sqrt(), scale)
        return (size * scale).round().clamp_min(1).long()

    def seen(self, height: int, width: int) -> tuple[int, int]:
        return tuple(self.seen_size(torch.tensor([height, width])).tolist())

    def shrink(self, pixels: Levels) -> Tensor:
        """The image as the network sees it: 1xCxHxW in [0, 1], on its device."""
        return to_tensor(shrunk(pixels, self.seen(*pixels.shape[:2])), self.compute.device)

    def estimate(self, images: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        """The clear images, in [0, 1] and at this strength."""
        clear = self.run(images, steps, seed).clamp(0, 1)
        # A network tints a grey picture, whatever the kind of its file.
        is_grey = (images[:, 1:] == images[:, :1]).flatten(1).all(1).view(-1, 1, 1, 1)
        red, green, blue = (clear - images).split(1, 1)
        clear = torch.where(is_grey, images + (red + green + blue) / 3, clear)
        return clear if self.strength == 1 else images.lerp(clear, self.strength).clamp(0, 1)

    def run(self, images: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        """The model's fp32 output for a tensor of any size."""
        output = self._run(images, steps, seed, self.compute)
        if self.compute.precision == "fp16" and not output.isfinite().all():  # Its range is narrow.
            return self._run(images, steps, seed, Compute(self.compute.device, "fp32"))
        return output

    def _run(self, images: Tensor, steps: int | None, seed: int, compute: Compute) -> Tensor:
        is_modest = images[:, 0].numel() <= _MOST_PIXELS_FOR_REUSE
        reuse = reusing_freed_memory() if is_modest else contextlib.nullcontext()
        inference = torch.inference_mode(not torch.jit.is_tracing())
        with inference, compute.autocast(), compute.without_tf32(), reuse:
            padded = pad_to_multiple(images, self.model.size_multiple)
            output = self.model.predict(padded, steps, seed)
        return output[..., : images.shape[2], : images.shape[3]].float()


def check_options(model: Model, steps: int | None, seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise UserError(f"The seed must be from 0 to 2^63 - 1, not {seed}.")
    if steps is not None:
        model.check_steps(steps)


def check_strength(strength: float) -> None:
    if not 0 <= strength <= MOST_STRENGTH:
        raise UserError(
            f"The strength must be from 0 to {MOST_STRENGTH}, where 1 is the model's own result, "
            f"not {strength}."
        )


def _check_array(hazy: object) -> None:
    if not isinstance(hazy, np.ndarray):
        raise UserError(
            "Give a PIL image, a uint8 HxWx3 array, a float tensor, a path or a list, not a "
            f"{type(hazy).__name__}."
        )
    if hazy.dtype != np.uint8 or hazy.ndim != 3 or hazy.shape[2] != 3:
        raise UserError(f"Give a uint8 HxWx3 RGB array, not {hazy.dtype} of shape {hazy.shape}.")
    check_size(hazy.shape[1], hazy.shape[0], "The image")
