"""The user's own metric: `(output, clear)` or `(output)` to a number, on tensors as a loss has."""

import functools
import inspect
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from raydehaze.config.code import Target, blamed_on
from raydehaze.data.sample_photos import TRAINING_PHOTOS, photo_folder
from raydehaze.errors import UserError
from raydehaze.imaging.files import Pixels, decode
from raydehaze.imaging.tensors import to_tensor
from raydehaze.inference.compute import Compute
from raydehaze.layers.own import build_callable

_one_at_a_time = threading.Lock()  # A user's object may keep state.


@dataclass(frozen=True)
class OwnMetric:
    target: Target

    def against(self, clear: Pixels | None, device: str) -> Callable[[Pixels], float | None]:
        return functools.partial(self._score, clear=clear, device=Compute.choose(device).device)

    def needs_clear(self) -> bool:
        return sum(self._arguments()) != 1

    def _arguments(self) -> list[bool]:
        """For each positional one, whether it must be given."""
        function = self._built(torch.device("cpu"))
        try:
            found = inspect.signature(getattr(function, "forward", function)).parameters.values()
        except ValueError:  # One of torch's own functions.
            return [True, True]
        positional = (each for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD)
        return [each.default is each.empty for each in positional] or [True, True]

    def lower_is_better(self) -> bool:
        """As it says, or else as it ranks a photo and a hazy copy."""
        function = self._built(torch.device("cpu"))
        if isinstance(stated := getattr(function, "higher_is_better", None), bool):
            return not stated
        photo = decode((photo_folder() / TRAINING_PHOTOS[0]).read(), "")[:256, :256]
        score = self.against(photo, "cpu")
        faint, thick = (score((photo + s * (220.0 - photo)).astype(np.uint8)) for s in (0.1, 0.6))
        if faint is None or thick is None or faint == thick:
            raise UserError(
                f"{self.target} does not tell thick haze from faint. Say which way is better, as "
                f"in: {self.target.name}.higher_is_better = True"
            )
        return faint < thick

    def _built(self, device: torch.device) -> Any:
        return _built(self.target, self.target.source, device)

    def _score(self, output: Pixels, clear: Pixels | None, device: torch.device) -> float | None:
        """None where it gives no finite number."""
        with _one_at_a_time, torch.no_grad():
            images = [output, clear][: len(self._arguments())]
            tensors = [to_tensor(each, device).contiguous() for each in images if each is not None]
            with blamed_on(self.target, "must give one number for (output, clear), and fails"):
                value = float(self._built(device)(*tensors))
        return value if math.isfinite(value) else None


@functools.cache
def _built(target: Target, source: bytes | None, device: torch.device) -> Any:
    """`source` tells an edited file from the one before."""
    return build_callable(target, {}, device)
