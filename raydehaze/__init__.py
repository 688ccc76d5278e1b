"""Train, tune and ship image dehazing models. Each verb of the command is a function here."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raydehaze.inference.dehazer import Dehazer
    from raydehaze.workflows.check import check
    from raydehaze.workflows.curate import curate
    from raydehaze.workflows.dehaze import dehaze
    from raydehaze.workflows.evaluate import evaluate
    from raydehaze.workflows.export import export
    from raydehaze.workflows.init import init
    from raydehaze.workflows.inspect import inspect
    from raydehaze.workflows.list import list as list
    from raydehaze.workflows.prepare import prepare
    from raydehaze.workflows.promote import promote
    from raydehaze.workflows.prune import prune
    from raydehaze.workflows.register import register
    from raydehaze.workflows.run import run
    from raydehaze.workflows.submit import submit
    from raydehaze.workflows.synthesize import synthesize
    from raydehaze.workflows.train import train
    from raydehaze.workflows.tune import tune

__version__ = "0.1.0"
__all__ = [
    "check",
    "curate",
    "dehaze",
    "evaluate",
    "export",
    "init",
    "inspect",
    "load",
    "prepare",
    "promote",
    "prune",
    "register",
    "run",
    "submit",
    "synthesize",
    "train",
    "tune",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """A verb is imported at its first use, because Ray and MLflow take seconds."""
        if name not in (*__all__, "list"):  # Which `import *` would put in place of Python's.
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.workflows.{name}"), name)


def load(
    model: str | os.PathLike[str] = "starter",
    *,
    device: str = "auto",
    precision: str = "auto",
    realtime: bool = False,
    strength: float = 1.0,
    trust_code: bool = False,
) -> Dehazer:
    """Load `starter`, the model that comes with the package, or a bundle folder or URI,
    `models:/NAME/VERSION`, `models:/NAME@ALIAS`, `dcp` or `hazy`.

    The result is a callable that takes images, paths, arrays, tensors or lists, and answers in
    kind. A `strength` of 0 gives the input, and 1 the model's result. A model that holds its own
    Python code is refused without `trust_code`.
    """
    # Here, to keep torch out of `--help`.
    from raydehaze.inference.compute import Compute
    from raydehaze.inference.portable import PortableModel
    from raydehaze.loading import load_bundle

    Compute.choose(device, precision)  # A mistake here need not wait for a download.
    bundle = load_bundle(os.fspath(model), trust_code)
    return PortableModel(bundle, device, precision, realtime, strength).dehazer
