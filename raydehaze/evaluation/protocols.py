"""The ways in which papers compute PSNR and SSIM, by name."""

import re
from dataclasses import dataclass
from typing import Self

import torch
from torch.nn import functional

from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import Levels, Mask, psnr, ssim
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.luma import studio_luma

_NAME = re.compile(r"(rgb|luma)(?:\+crop([1-9]\d{0,2}))?(\+ssim256)?")


@dataclass(frozen=True)
class Protocol:
    name: str
    on_luma: bool
    border: int
    shrinks_for_ssim: bool

    @classmethod
    def named(cls, name: str) -> Self:
        if not (parts := _NAME.fullmatch(name)):
            raise UserError(
                f"There is no protocol '{name}'. Write rgb or luma, and then, if wanted, +cropN "
                "and +ssim256, as in luma+crop4."
            )
        return cls(name, parts[1] == "luma", int(parts[2] or 0), bool(parts[3]))

    @property
    def description(self) -> str:
        parts = [
            "BT.601 luma of 8-bit RGB" if self.on_luma else "8-bit RGB",
            f"without a border of {self.border} pixels" if self.border else "whole image",
            *["SSIM at a short side of about 256"] * self.shrinks_for_ssim,
        ]
        return ", ".join([*parts, "mean over images"])

    def _seen(self, *images: Pixels, mask: Pixels | None) -> tuple[list[Levels], Mask | None]:
        inner = (slice(self.border, -self.border or None),) * 2
        levels: list[Levels] = [
            studio_luma(each[inner])[..., None] if self.on_luma else each[inner] for each in images
        ]
        return levels, None if mask is None else mask[inner][..., 0] > 0

    def psnr(self, output: Pixels, clear: Pixels, mask: Pixels | None) -> float | None:
        images, inside = self._seen(output, clear, mask=mask)
        return psnr(images[0], images[1], inside)

    def score(self, output: Pixels, clear: Pixels, mask: Pixels | None) -> dict[str, float | None]:
        images, inside = self._seen(output, clear, mask=mask)
        scores = {"psnr": psnr(images[0], images[1], inside)}
        if self.shrinks_for_ssim and (factor := round(min(images[0].shape[:2]) / 256)) > 1:
            images = [_pool(each, factor) for each in images]
            inside = None if inside is None else _pool(inside[..., None], factor)[..., 0] > 0.5
        return scores | {"ssim": ssim(images[0], images[1], inside)}


def _pool(image: Levels, factor: int) -> Levels:
    """As DehazeFormer does it."""
    size = len(image) // factor, image.shape[1] // factor
    planes = torch.tensor(image).permute(2, 0, 1).float()
    return functional.adaptive_avg_pool2d(planes, size).permute(1, 2, 0).numpy()
