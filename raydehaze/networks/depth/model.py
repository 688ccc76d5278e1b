"""Estimates relative depth from one image: a small U-Net, or any `transformers` depth model."""

import json
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from raydehaze.errors import UserError
from raydehaze.extras import import_transformers
from raydehaze.imaging.depth import stretch
from raydehaze.imaging.tensors import IMAGENET_MEAN, IMAGENET_STD, normalise
from raydehaze.inference.model import Model
from raydehaze.layers.replay import infer

_MOST_ASPECT = 4  # Beyond this a panorama is squeezed, which bounds a transformer's tokens.


@dataclass(frozen=True)
class EstimatorArchitecture:
    size: int  # The short side that the network sees.
    multiple: int = 8
    transformers_config: str | None = None  # As JSON. None for the built-in network.
    inverse: bool = False  # Whether the network's larger values are nearer.
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


class DepthEstimator(Model):
    schema = EstimatorArchitecture

    def __init__(self, architecture: EstimatorArchitecture, network: Any = None) -> None:
        super().__init__(architecture)
        config = architecture.transformers_config
        # Another published model may wait for the GPU anywhere, which a graph cannot record.
        self._replays = config is None or json.loads(config)["model_type"] == "depth_anything"
        if config is None:
            self.network: nn.Module = _SmallUNet()
        else:
            self.network = _Transformer(network or _build(config))

    def requirements(self) -> list[str]:
        return ["transformers>=5,<6"] if self.architecture.transformers_config else []

    def forward(self, images: Tensor) -> Tensor:
        """Nx3xHxW in [0, 1] to Nx1xHxW: larger is farther, up to a scale and a shift."""
        architecture = self.architecture
        seen = normalise(images, architecture.mean, architecture.std)
        depth = _resample(self.network(seen).float(), images.shape[2:])
        return -depth if architecture.inverse else depth

    def predict(self, hazy: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        """A whole image's depth, from 0 at its nearest to 1 at its farthest."""
        size, multiple = self.architecture.size, self.architecture.multiple
        sides = torch._shape_as_tensor(hazy)[2:].double()  # Tensors, which tracing follows.
        ratios = (sides / sides.min()).clamp_max(_MOST_ASPECT)
        seen = (ratios * size / multiple).round().clamp_min(1).long() * multiple
        small = _resample(hazy, seen.unbind())
        depth = infer(self, small) if self._replays else self(small)
        return _resample(stretch(depth), hazy.shape[2:])


def load_pretrained(name: str, size: int, inverse: bool | None) -> DepthEstimator:
    """A `transformers` depth model by its name on the Hugging Face Hub, or from a folder."""
    transformers = import_transformers("depth")
    try:
        network, loading = transformers.AutoModelForDepthEstimation.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
        if loading["missing_keys"]:
            raise ValueError(f"it has no weights for {min(loading['missing_keys'])}")
        preprocessing, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
    except Exception as error:  # The Hub's client has many kinds, with no common base.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"The depth model '{name}' cannot be loaded: {reason}\nGive a folder that holds it "
            "in place of the name. In training, depth.teacher=pair needs no download."
        ) from None
    config = network.config
    is_metric = getattr(config, "depth_estimation_type", None) == "metric"
    is_metric |= config.model_type in ("glpn", "zoedepth", "depth_pro")
    architecture = EstimatorArchitecture(
        size,
        getattr(config, "patch_size", None) or 32,
        json.dumps(config.to_dict() | {"_name_or_path": ""}, sort_keys=True),
        not is_metric if inverse is None else inverse,
        tuple(preprocessing.get("image_mean") or IMAGENET_MEAN),
        tuple(preprocessing.get("image_std") or IMAGENET_STD),
    )
    return DepthEstimator(architecture, network)


def _build(config: str) -> nn.Module:
    transformers = import_transformers("depth")
    settings = transformers.AutoConfig.for_model(**json.loads(config))
    return transformers.AutoModelForDepthEstimation.from_config(settings)


def _resample(images: Tensor, size: Any) -> Tensor:
    shrinks = torch.onnx.is_in_onnx_export() or size[0] < images.shape[2]  # Harmless if it grows.
    return functional.interpolate(images, tuple(size), mode="bilinear", antialias=bool(shrinks))


class _Transformer(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model.eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # Dropout and batch statistics would break exact resuming.

    def forward(self, images: Tensor) -> Tensor:
        return self.model(pixel_values=images).predicted_depth[:, None]


def _layer(before: int, after: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, 3, stride, dilation, dilation)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.SiLU())


class _SmallUNet(nn.Module):
    """Works from half size down: the depth that haze shows is smooth."""

    def __init__(self) -> None:
        super().__init__()
        self.downs = nn.ModuleList(
            nn.Sequential(_layer(before, after, stride=2), _layer(after, after))
            for before, after in [(3, 16), (16, 32), (32, 64)]
        )
        self.context = nn.Sequential(_layer(64, 64, dilation=2), _layer(64, 64, dilation=3))
        self.ups = nn.ModuleList([_layer(64 + 32, 32), _layer(32 + 16, 16)])
        self.head = nn.Conv2d(16, 1, 3, padding=1, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        levels = [images]
        for down in self.downs:
            levels.append(down(levels[-1]))
        features = levels.pop()
        features = features + self.context(features)
        for up in self.ups:
            skip = levels.pop()
            features = up(torch.cat([_resample(features, skip.shape[2:]), skip], 1))
        return self.head(features)
