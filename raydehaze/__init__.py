"""Train, tune and ship image dehazing models."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from raydehaze.inference.dehazer import Dehazer

__version__ = "0.1.0"


def load(
    model: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    realtime: bool = False,
) -> Dehazer:
    """Load a bundle folder or URI, `models:/NAME/VERSION`, `models:/NAME@ALIAS`, `dcp` or `hazy`.

    The result is a callable: a uint8 HxWx3 array gives the same, a PIL image a PIL image.
    """
    from raydehaze.workflows.models import load_dehazer  # Keeps torch out of `--help`.

    return load_dehazer(os.fspath(model), device, precision, realtime)
