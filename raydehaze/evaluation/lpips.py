"""LPIPS (Zhang et al., 2018), version 0.1 with VGG-16."""

import itertools
from collections.abc import Callable
from importlib import metadata

import safetensors
import torch
from torch import Tensor, nn
from torch.nn import functional

from raydehaze import hub
from raydehaze.extras import require_extra
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.tensors import IMAGENET_MEAN, IMAGENET_STD, normalise, to_tensor
from raydehaze.inference.compute import Compute

BACKBONE = "timm/vgg16.tv_in1k"
_LINEAR_WEIGHTS = "torchmetrics/functional/image/lpips_models/vgg.pth"
_OFFLINE = "With no network, copy the Hugging Face cache of a machine that has used it."
STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # Numbers of the layers.
_STRIDE = 16
_TILE, _MARGIN = 1024, 96  # The deepest features see 90 pixels beyond their own.


class Lpips(nn.Module):
    """It carries its weights, so a worker needs no way to the Hub."""

    def __init__(self, weights: dict[str, Tensor], linear: list[Tensor]) -> None:
        super().__init__()
        self.stages = nn.ModuleList()
        for layers in STAGES:
            stage = nn.Sequential(*[nn.MaxPool2d(2)] * bool(self.stages))
            for number in layers:
                state = {key: weights[f"features.{number}.{key}"] for key in ("weight", "bias")}
                outputs, inputs = state["weight"].shape[:2]
                layer = nn.Conv2d(inputs, outputs, 3, padding=1, device="meta")
                layer.load_state_dict(state, assign=True)
                stage.extend([layer, nn.ReLU(inplace=True)])
            self.stages.append(stage)
        self.linear = nn.ParameterList(each.flatten() for each in linear)
        Compute.choose("cpu").place(self.requires_grad_(False))

    @classmethod
    def published(cls) -> "Lpips":
        require_extra("torchmetrics", "lpips")
        file = metadata.distribution("torchmetrics").locate_file(_LINEAR_WEIGHTS)
        linear = torch.load(str(file), "cpu", weights_only=True)
        with safetensors.safe_open(hub.download_weights(BACKBONE, _OFFLINE), "pt") as stored:
            names = [name for name in list(stored.keys()) if name.startswith("features.")]
            return cls({name: stored.get_tensor(name) for name in names}, list(linear.values()))

    def against(self, clear: Pixels, device: str) -> Callable[[Pixels], float | None]:
        """A large image goes in tiles, which changes the memory and not the score."""
        compute, (height, width) = Compute.choose(device, "fp32"), clear.shape[:2]
        if min(height, width) < _STRIDE:
            return lambda output: None
        self.to(compute.device)
        tiles = list(itertools.product(_spans(height), _spans(width)))
        kept = self._features(clear, compute) if len(tiles) == 1 else None

        def distance(output: Pixels) -> float:
            total = 0.0
            for (rows, own_rows), (columns, own_columns) in tiles:
                theirs = kept or self._features(clear[rows, columns], compute)
                for level, ours in enumerate(self._features(output[rows, columns], compute)):
                    gaps = ours.sub_(theirs[level]).square_() @ self.linear[level]
                    inner = gaps[_at_level(own_rows, level), _at_level(own_columns, level)]
                    total += inner.sum().item() / ((height >> level) * (width >> level))
            return total

        return distance

    def _features(self, pixels: Pixels, compute: Compute) -> list[Tensor]:
        """Of each stage: HxWxC, with unit length."""
        features = normalise(to_tensor(pixels, compute.device), IMAGENET_MEAN, IMAGENET_STD)
        found = []
        with compute.without_tf32():
            for stage in self.stages:
                features = stage(features)
                found.append(functional.normalize(features[0].permute(1, 2, 0), dim=2, eps=1e-10))
        return found


def _spans(side: int) -> list[tuple[slice, slice]]:
    """Each tile's part of the image, and the part of the tile that it alone scores."""
    spans = []
    for start in range(0, side, _TILE):
        lead = min(start, _MARGIN)
        spans.append((slice(start - lead, start + _TILE + _MARGIN), slice(lead, lead + _TILE)))
    return spans


def _at_level(span: slice, level: int) -> slice:
    return slice(span.start >> level, span.stop >> level)
