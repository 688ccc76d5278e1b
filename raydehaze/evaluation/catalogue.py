"""Every metric that a user can name."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from raydehaze.config.code import Target
from raydehaze.errors import UserError, suggest
from raydehaze.evaluation.ciede2000 import ciede2000
from raydehaze.evaluation.harm import HARM_SCORES
from raydehaze.evaluation.lpips import Lpips
from raydehaze.evaluation.metrics import METRICS, psnr, ssim
from raydehaze.evaluation.own_metric import OwnMetric
from raydehaze.imaging.files import Pixels
from raydehaze.results import Column

COLUMNS = {
    name: Column(name=name, title=title, lower_is_better=lower, decimals=decimals)
    for name, title, lower, decimals in [
        ("psnr", "PSNR", False, 2),
        ("ssim", "SSIM", False, 3),
        ("fade", "FADE", True, 3),
        ("niqe", "NIQE", True, 3),
        ("lpips", "LPIPS", True, 3),
        ("ciede2000", "CIEDE2000", True, 2),
        ("agreement", "Mask IoU", False, 3),
        ("map", "mAP", False, 3),
    ]
}
NAMED = (*METRICS, "lpips", "ciede2000")
# Fields of a result's row, which an own metric must not replace.
_TAKEN = {
    *(*COLUMNS, *HARM_SCORES, "score", "synthetic_psnr", "name", "label", "model", "version"),
    *("data", "split", "data_key", "protocol", "image", "images", "density", "grade", "masked"),
    *("parameters", "macs", "latency", "seen", "unseen", "left_out", "by_density", "ap", "runs"),
    *("sd", "run_id", "in_training_data"),
}


class _Measure(Protocol):
    def against(self, clear: Any, device: str) -> Callable[[Pixels], float | None]:
        """Scores outputs. Work on the clear image is done once for all of them."""


@dataclass(frozen=True)
class _Function:
    function: Callable[..., float | None]
    needs_clear: bool = True

    def against(self, clear: Any, device: str) -> Callable[[Pixels], float | None]:
        return functools.partial(self.function, clear=clear) if self.needs_clear else self.function


@dataclass(frozen=True)
class Metric:
    column: Column
    measure: _Measure
    needs_clear: bool = True

    @property
    def name(self) -> str:
        return self.column["name"]

    @property
    def identity(self) -> str:
        return self.measure.target.identity() if isinstance(self.measure, OwnMetric) else self.name

    @property
    def sign(self) -> int:
        return -1 if self.column["lower_is_better"] else 1


def metric_named(text: str) -> Metric:
    """One of `NAMED`, or the user's `FILE.py:NAME` or `package.module:NAME`."""
    # Here, because their statistics and SciPy would slow the start of every training worker.
    from raydehaze.evaluation.fade import fade
    from raydehaze.evaluation.niqe import niqe

    if ":" in text:
        own = OwnMetric(Target.parse("the metric", text))
        name = "own_" * (own.target.name in _TAKEN) + own.target.name
        column = Column(name=name, title=name, lower_is_better=own.lower_is_better(), decimals=3)
        return Metric(column, own, own.needs_clear())
    if (name := text.lower()) not in NAMED:
        hint = suggest(name, NAMED)
        raise UserError(f"There is no metric '{text}'. {hint} Your own is FILE.py:NAME.")
    if name == "lpips":
        return Metric(COLUMNS[name], Lpips.published())
    functions: dict[str, Any] = {
        each.__name__: each for each in (psnr, ssim, ciede2000, fade, niqe)
    }
    needs_clear = name not in ("fade", "niqe")
    return Metric(COLUMNS[name], _Function(functions[name], needs_clear), needs_clear)


def metrics_named(texts: Sequence[str]) -> list[Metric]:
    found = [metric_named(text) for text in texts]
    if len({each.name for each in found}) < len(found):
        raise UserError(f"Two of the metrics have one name: {', '.join(texts)}.")
    return found
