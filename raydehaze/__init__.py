"""Train, tune and ship image dehazing models."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from raydehaze.inference.dehazer import Dehazer

__version__ = "0.1.0"


def load(
    model: str | os.PathLike[str] = "starter",
    *,
    device: str = "auto",
    precision: str = "auto",
    realtime: bool = False,
    strength: float = 1.0,
) -> Dehazer:
    """Load `starter`, the model that comes with the package, or a bundle folder or URI,
    `models:/NAME/VERSION`, `models:/NAME@ALIAS`, `dcp` or `hazy`.

    The result is a callable that takes images, paths, arrays, tensors or lists, and answers in
    kind. A `strength` of 0 gives the input, and 1 the model's result.
    """
    from raydehaze.loading import load_dehazer  # Keeps torch out of `--help`.

    return load_dehazer(os.fspath(model), device, precision, realtime, strength)
