"""A `Dehazer` as one ONNX graph, from uint8 HxWx3 to the same, with H and W free."""

import copy
import io
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from raydehaze.diffusion.sampler import seeded_noise
from raydehaze.imaging.guided import fit_correction
from raydehaze.inference.dehazer import MOST_NETWORK_PIXELS, SHRUNKEN_PIXELS, Dehazer
from raydehaze.networks.harmo.model import HarmoDehazeDiffusion

_OPSET = 18  # The first with antialiased resizing.
_TRACED_SHAPE = (72, 104, 3)
_WIDEST_ASPECT = 4


class _Route(nn.Module):
    """`Dehazer.__call__`, with sizes as tensors and no branch on them, so that it can be traced."""

    def __init__(self, dehazer: Dehazer, steps: int | None, seed: int) -> None:
        super().__init__()
        self.model, self._working_size = copy.deepcopy(dehazer.model), dehazer.working_size
        self._steps, self._seed, self._strength = steps, seed, dehazer.strength
        if isinstance(self.model, HarmoDehazeDiffusion):
            sampler, side = self.model.architecture.sampler, self._working_size
            pixels = min(MOST_NETWORK_PIXELS, _WIDEST_ASPECT * side**2 if side else 2**62)
            draws = (steps or sampler.steps) if sampler.eta else 1
            # Torch's noise of any shape is the start of one sequence, so the graph can hold that.
            self._noise = seeded_noise(seed)(torch.empty(1, 3 * pixels * draws))[0].half()
            self.model.noise = self._stored_noise

    def forward(self, hazy: Tensor) -> Tensor:
        image, size = hazy.permute(2, 0, 1)[None].float(), torch._shape_as_tensor(hazy)[:2]
        scale = self._scale(size.double())
        height, width = (size * scale).round().clamp_min(1).long().unbind()
        small = image
        for sides in ((size[0], width), (height, width)):  # Pillow rounds after each direction.
            small = (_resize(small, sides, antialias=True) + 0.5).floor()
        small, multiple = small / 255, self.model.size_multiple
        rows, columns = (_padded_places(side, multiple) for side in (height, width))
        padded = small.index_select(2, rows).index_select(3, columns)
        output = self.model.predict(padded, self._steps, self._seed)
        clear = output[..., :height, :width].clamp(0, 1)
        clear = (small + self._strength * (clear - small)).clamp(0, 1)
        is_whole = (height == size[0]) & (width == size[1])
        # Lines of slope -1 give the network's own output, where that is at full size.
        exact = torch.cat([torch.full_like(clear, -1), clear])
        lines = _resize(torch.where(is_whole, exact, fit_correction(small, clear)), size.unbind())
        levels = image * (lines[:1] + 1) + 255 * lines[1:]
        return levels[0].clamp(0, 255).round().to(torch.uint8).permute(1, 2, 0)

    def _scale(self, size: Tensor) -> Tensor:
        working = ((self._working_size or 2**31) / size.min()).clamp_max(1)
        area = size[0] * size[1]
        return torch.where(
            area * working**2 > MOST_NETWORK_PIXELS, (SHRUNKEN_PIXELS / area).sqrt(), working
        )

    def _stored_noise(self, seed: int) -> Any:
        drawn = 0

        def fresh(like: Tensor) -> Tensor:
            nonlocal drawn
            count = like.shape[1] * like.shape[2] * like.shape[3]
            places, drawn = (torch.arange(count) + drawn) % len(self._noise), drawn + count
            return self._noise[places].float().view_as(like)

        return fresh


def _padded_places(side: Any, multiple: int) -> Tensor:
    """As `pad_to_multiple` pads."""
    padded = ((side + multiple - 1) // multiple).clamp_min(2) * multiple
    return torch.arange(padded).minimum(side - 1)


def _resize(images: Tensor, size: Any, antialias: bool = False) -> Tensor:
    return functional.interpolate(images, tuple(size), mode="bilinear", antialias=antialias)


def _antialiased_resize(graph: Any, images: Any, size: Any, *unused: Any) -> Any:
    size = graph.op("Cast", size, to_i=7)  # int64
    blank = graph.op("prim::Constant").setType(torch._C.OptionalType.ofTensor())
    return graph.op(
        "Resize", images, blank, blank, size, mode_s="linear", antialias_i=1, axes_i=[2, 3]
    )


def to_onnx(dehazer: Dehazer, steps: int | None, seed: int) -> bytes:
    """The dehazer must be on the CPU, in fp32."""
    route = _Route(dehazer, steps, seed).eval()
    example = torch.zeros(_TRACED_SHAPE, dtype=torch.uint8)
    free = {0: "height", 1: "width"}
    # The tracing exporter, because the newer one cannot follow sizes that are rounded.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        route(example)  # So that cached tables are constants in the trace.
        torch.onnx.register_custom_op_symbolic(
            "aten::_upsample_bilinear2d_aa", _antialiased_resize, _OPSET
        )
        torch.onnx.export(
            route,
            (example,),
            file := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["hazy"],
            output_names=["clear"],
            dynamic_axes={"hazy": free, "clear": free},
            opset_version=_OPSET,
            dynamo=False,
        )
    return file.getvalue()
