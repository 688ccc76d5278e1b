"""SGDN: a shared encoder over two colour spaces, and a light decoder."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from raydehaze.config.fields import setting
from raydehaze.errors import UserError
from raydehaze.imaging.colour import FROM_RGB
from raydehaze.inference.model import Model
from raydehaze.layers.channels import ExactConv
from raydehaze.layers.contrast import amplified, log_contrast
from raydehaze.layers.correction import MAPS, Survey, affine_stride_setting, corrected
from raydehaze.layers.replay import infer
from raydehaze.networks.sgdn.blocks import Block
from raydehaze.networks.sgdn.bridge import HEADS, GuidanceBridge, enhance_colour


@dataclass(frozen=True)
class SgdnArchitecture:
    width: int = setting(32, "Channels at full size, doubled at each level.", least=HEADS)
    encoder_depths: tuple[int, int, int, int] = setting(
        (4, 4, 6, 8), "Encoder blocks at each level, from full size down.", least=0
    )
    decoder_depths: tuple[int, int, int, int] = setting(
        (2, 2, 2, 2), "Decoder blocks at each level, from full size down.", least=0
    )
    colour_spaces: Literal["rgb+ycbcr", "rgb+yuv", "rgb+hsv", "rgb", "ycbcr"] = setting(
        "rgb+ycbcr", "The streams. With one there is no bridge and no colour module."
    )
    bridge: bool = setting(True, "The bi-colour guidance bridge (BGB).")
    phase_module: bool = setting(True, "Phase integration (PIM) inside the bridge.")
    attention_module: bool = setting(True, "Interaction attention (IAM) inside the bridge.")
    colour_module: bool = setting(True, "Colour enhancement (CEM); otherwise the streams add.")
    contrast_path: bool = setting(
        False, "Not in the paper: the stem sees local contrast, and the last head amplifies it."
    )
    affine_stride: int | None = affine_stride_setting()

    @property
    def size_multiple(self) -> int:
        return 8 * (self.affine_stride or 1)

    def __post_init__(self) -> None:
        if self.width % HEADS:
            raise UserError(f"model.width must be a multiple of {HEADS}, not {self.width}.")


def _levels(widths: list[int], depths: tuple[int, ...]) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(*(Block(width) for _ in range(depth)))
        for width, depth in zip(widths, depths, strict=True)
    )


class Sgdn(Model):
    schema = SgdnArchitecture

    def __init__(self, architecture: SgdnArchitecture) -> None:
        super().__init__(architecture)
        self.size_multiple, self.stride = (
            architecture.size_multiple,
            architecture.affine_stride or 1,
        )
        self.spaces = architecture.colour_spaces.split("+")
        paired = len(self.spaces) == 2
        self.enhances_colour = paired and architecture.colour_module
        widths = [architecture.width << level for level in range(4)]
        upper = widths[:-1]
        self.has_contrast_path = architecture.contrast_path
        outer = 6 if self.has_contrast_path else 3
        self.stem = ExactConv(
            outer, widths[0], self.stride + 2, self.stride, 1, padding_mode="replicate"
        )
        self.encoder = _levels(widths, architecture.encoder_depths)
        self.bridges = nn.ModuleList(
            GuidanceBridge(width, architecture.phase_module, architecture.attention_module)
            for width in (upper if paired and architecture.bridge else [])
        )
        self.downs = nn.ModuleList(nn.Conv2d(width, 2 * width, 2, stride=2) for width in upper)
        self.decoder = _levels(widths, architecture.decoder_depths)
        self.ups = nn.ModuleList(
            nn.Sequential(nn.Conv2d(2 * width, 4 * width, 1), nn.PixelShuffle(2)) for width in upper
        )
        self.survey = Survey(widths[-1], widths[-1]) if architecture.affine_stride else None
        self.heads = nn.ModuleList(
            ExactConv(width, MAPS if self.survey else 3 if level else outer, 3, padding=1)
            for level, width in enumerate(upper)
        )
        if self.has_contrast_path or self.survey:  # Every estimate starts as the hazy image.
            for parameter in self.heads.parameters():
                nn.init.zeros_(parameter)

    def forward(self, hazy: Tensor) -> list[Tensor]:
        """Nx3xHxW RGB in [0, 1] to fp32 estimates at scales 1, 1/2 and 1/4."""
        features, skips = self._encode(hazy)
        overview = self.survey(hazy, features) if self.survey else None
        features = self.decoder[-1](features + overview.context if overview else features)
        estimates: list[Tensor] = []
        for level in (2, 1, 0):
            features = self.decoder[level](self.ups[level](features) + skips[level])
            estimates.insert(0, self.heads[level](features))
        if not (overview or self.has_contrast_path):
            return [hazy + estimates[0], *estimates[1:]]
        images = [functional.avg_pool2d(hazy, 1 << level) for level in range(3)]
        if overview:
            both = zip(images, estimates, strict=True)
            return [corrected(image, maps, overview, self.stride) for image, maps in both]
        offset, gain = estimates[0].split(3, 1)
        changes = [offset + amplified(hazy, gain), *estimates[1:]]
        return [image + change for image, change in zip(images, changes, strict=True)]

    def predict(self, hazy: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        return infer(self, hazy, through=lambda images: self(images)[0])

    def _encode(self, hazy: Tensor) -> tuple[Tensor, list[Tensor]]:
        images = torch.cat([FROM_RGB[space](hazy) for space in self.spaces]) * 2 - 1
        if self.has_contrast_path:
            images = torch.cat([images, log_contrast(images)], 1)
        streams = self.stem(images.contiguous(memory_format=torch.channels_last))
        if torch.is_autocast_enabled(hazy.device.type):  # Or the whole first level would be fp32.
            streams = streams.to(torch.get_autocast_dtype(hazy.device.type))
        streams = self.encoder[0](streams)
        skips = []
        for level, down in enumerate(self.downs):
            if self.bridges:
                guidance, gates = self.bridges[level](streams)
                skips.append(self._add_streams(guidance))  # U_mix
                streams = down(streams + guidance) * gates
            else:
                skips.append(self._add_streams(streams))
                streams = down(streams)
            streams = self.encoder[level + 1](streams)
        if self.enhances_colour:
            return enhance_colour(*streams.chunk(2)), skips
        return self._add_streams(streams), skips

    def _add_streams(self, streams: Tensor) -> Tensor:
        return streams if len(self.spaces) == 1 else torch.add(*streams.chunk(2))
