"""A `Dehazer` as one ONNX graph, from uint8 HxWx3 to the same, with H and W free."""

import io
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from raydehaze.imaging.guided import corrected_whole, fit_correction
from raydehaze.inference.dehazer import MOST_NETWORK_PIXELS, Dehazer

_OPSET = 18  # The first with antialiased resizing.
_TRACED_SHAPE = (72, 104, 3)
_WIDEST_ASPECT = 4


class _Route(nn.Module):
    """The `Dehazer`'s own steps, with Pillow's part in torch and no branch on a size."""

    def __init__(self, dehazer: Dehazer, steps: int | None, seed: int) -> None:
        super().__init__()
        self.model, self._dehazer, self._options = dehazer.model, dehazer, (steps, seed)

    def forward(self, hazy: Tensor) -> Tensor:
        image, size = hazy.permute(2, 0, 1)[None].float(), torch._shape_as_tensor(hazy)[:2]
        height, width = self._dehazer.seen_size(size).unbind()
        small = image
        sides: Any
        for sides in ((size[0], width), (height, width)):  # Pillow rounds after each direction.
            small = functional.interpolate(small, sides, mode="bilinear", antialias=True)
            small = (small + 0.5).floor()
        clear = self._dehazer.estimate(small := small / 255, *self._options)
        is_whole = (height == size[0]) & (width == size[1])
        # Lines of slope -1 give the network's own output, where that is at full size.
        exact = torch.cat([torch.full_like(clear, -1), clear])
        lines = torch.where(is_whole, exact, fit_correction(small, clear))
        levels = 255 * corrected_whole(lines, image / 255)
        return levels[0].round().to(torch.uint8).permute(1, 2, 0)


def most_pixels(dehazer: Dehazer) -> int:
    """That the network sees of any image but a very wide one."""
    side = dehazer.working_size
    return min(MOST_NETWORK_PIXELS, _WIDEST_ASPECT * side**2 if side else 2**62)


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
