"""The `Dehazer`'s route for float tensors, in batches and with no rounding to 8 bits."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.errors import UserError
from raydehaze.imaging.guided import corrected_whole, fit_correction
from raydehaze.imaging.picture import check_size

_PIXELS_IN_A_PASS = 1 << 18  # That the network sees: a larger batch is no quicker on a CPU.
_OVERSHOOT = 0.25  # Resampling may leave values a little outside [0, 1].


def check_tensor(hazy: Tensor) -> None:
    if not hazy.is_floating_point() or hazy.ndim not in (3, 4) or hazy.shape[-3] != 3:
        raise UserError(
            f"Give a float tensor of 3xHxW or Nx3xHxW, not {hazy.dtype} of {tuple(hazy.shape)}."
        )
    check_size(hazy.shape[-1], hazy.shape[-2], "The image")
    low, high = (each.item() for each in hazy.aminmax()) if hazy.numel() else (0, 0)
    if not -_OVERSHOOT <= low <= high <= 1 + _OVERSHOOT:
        raise UserError(f"A tensor's values must be from 0 to 1, not {low:.3g} to {high:.3g}.")


def dehaze_batch(
    hazy: Tensor, seen: tuple[int, int], estimate: Callable[[Tensor], Tensor], device: torch.device
) -> Tensor:
    """Nx3xHxW to the same. `estimate` runs the network on copies of the size `seen`."""
    clear, count = torch.empty_like(hazy), max(1, _PIXELS_IN_A_PASS // (seen[0] * seen[1]))
    for start in range(0, len(hazy), count):
        images = hazy[start : start + count].to(device, torch.float32)
        if images.shape[2:] == seen:
            clear[start : start + count] = estimate(images)
            continue
        small = functional.interpolate(images, seen, mode="bilinear", antialias=True)
        lines = fit_correction(small, estimate(small)).unflatten(0, (2, -1))
        for place, image in enumerate(images):
            clear[start + place] = corrected_whole(lines[:, place], image[None])[0]
    return clear
