"""Segment Anything (Kirillov et al., 2023), to see whether dehazing gives its masks back."""

import functools
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from raydehaze.errors import UserError
from raydehaze.extras import import_transformers
from raydehaze.hub import failing_as
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import resize, scaled_size
from raydehaze.imaging.tensors import IMAGENET_MEAN, IMAGENET_STD, normalise, to_tensor
from raydehaze.inference.compute import Compute
from raydehaze.inference.memory import reusing_freed_memory

GRID = 8  # Prompts along each side of the image.
_LEAST_RATING, _MOST_OVERLAP = 0.88, 0.7  # Of a mask that is drawn, as in SAM's own generator.
_loading = threading.Lock()


@dataclass(frozen=True)
class Masks:
    """For each point of the grid, SAM offers a part, a larger part and a whole."""

    offered: Tensor  # Points x 3 x H x W, of truth values.
    ratings: Tensor  # Points x 3: its own estimate of each one's quality.

    def agreement(self, clear: "Masks") -> float:
        """The mean IoU with the clear image's best-rated masks, at their points and sizes."""
        chosen = torch.arange(len(clear.ratings)), clear.ratings.argmax(1)
        return _overlap(self.offered[chosen], clear.offered[chosen]).mean().item()

    def drawn_on(self, pixels: Pixels) -> Pixels:
        """The masks that SAM is sure of, each in the colour of its point."""
        ratings, sizes = self.ratings.max(1)
        masks, kept = self.offered[torch.arange(len(sizes)), sizes], list[int]()
        for point in (ratings >= _LEAST_RATING).nonzero().flatten().tolist():
            if not (_overlap(masks[kept], masks[point]) > _MOST_OVERLAP).any():
                kept.append(point)
        colours = np.random.default_rng(0).integers(30, 256, (len(masks), 3))
        picture = pixels.copy()
        for point in sorted(kept, key=lambda each: -int(masks[each].sum())):
            inside = resize(masks[point].byte().numpy() * 255, *pixels.shape[:2]) > 127
            picture[inside] = 0.45 * pixels[inside] + 0.55 * colours[point]
        return picture


def _overlap(first: Tensor, second: Tensor) -> Tensor:
    """Two empty masks agree."""
    both, either = ((each).sum((-2, -1)) for each in (first & second, first | second))
    return torch.where(either > 0, both / either, 1)


@dataclass(frozen=True)
class Segmenter:
    name: str  # On the Hugging Face Hub, or a folder.
    device: str

    def check(self) -> None:
        _load(self.name, "cpu")

    @torch.inference_mode()
    @reusing_freed_memory()
    def __call__(self, pixels: Pixels) -> Masks:
        device = Compute.choose(self.device).device
        with _loading:
            model = _load(self.name, str(device))
        side = model.config.vision_config.image_size
        height, width = scaled_size(len(pixels), pixels.shape[1], side / max(pixels.shape[:2]))
        image = to_tensor(resize(pixels, height, width), device)
        image = normalise(image, IMAGENET_MEAN, IMAGENET_STD)
        steps = (torch.arange(GRID, device=device) + 0.5) / GRID
        found = model(
            pixel_values=functional.pad(image, [0, side - width, 0, side - height]),
            input_points=torch.cartesian_prod(steps * width, steps * height)[None, :, None],
        )
        shrinkage = side // found.pred_masks.shape[-1]
        logits = found.pred_masks[0, ..., : -(-height // shrinkage), : -(-width // shrinkage)]
        return Masks((logits > 0).cpu(), found.iou_scores[0].cpu())


@functools.lru_cache(1)
def _load(name: str, device: str) -> Any:
    transformers = import_transformers("segmentation")
    with failing_as(f"The segmenter '{name}' cannot be loaded"):
        if transformers.AutoConfig.from_pretrained(name).model_type != "sam":
            raise UserError("it is not a SAM, such as facebook/sam-vit-base.")
        return transformers.SamModel.from_pretrained(name, dtype=torch.float32).to(device).eval()
