"""Resolves a MODEL argument. A bundle loads without MLflow or Ray."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from raydehaze.errors import UserError
from raydehaze.inference.baselines import BASELINES
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.inference.portable import PortableModel
from raydehaze.storage.location import MANIFEST, Location

STARTER = "starter"
STARTER_FOLDER = Location.of(Path(__file__).parents[1] / STARTER)
BUILT_IN = (STARTER, *BASELINES)  # These names mean no file.


def is_registered(model: str) -> bool:
    return model.startswith("models:")


def pinned(model: str) -> str:
    """`models:/NAME/VERSION`, for what a registered name means now."""
    from raydehaze.tracking.registry import pin

    return pin(model)


@contextmanager
def bundle_folder(model: str) -> Iterator[Location]:
    """Where the model's bundle can be read, for as long as the block runs."""
    if model == STARTER:
        yield STARTER_FOLDER
    elif is_registered(model):
        from raydehaze.tracking.registry import download_bundle

        with tempfile.TemporaryDirectory() as scratch:
            yield download_bundle(model, Path(scratch))
    elif (Location.of(model) / MANIFEST).is_file():
        yield Location.of(model)
    else:
        raise UserError(
            f"'{model}' is not a model. Give {STARTER}, a bundle folder or URI, "
            f"models:/NAME/VERSION, models:/NAME@ALIAS or a baseline ({', '.join(BASELINES)})."
        )


def load_bundle(model: str) -> Bundle:
    if model in BASELINES:
        return Bundle(model, BASELINES[model](None))
    with bundle_folder(model) as folder:
        return Bundle.load(folder)


def load_dehazer(
    model: str,
    device: str = "auto",
    precision: str = "auto",
    realtime: bool = False,
    strength: float = 1.0,
) -> Dehazer:
    Compute.choose(device, precision)  # A mistake here need not wait for a download.
    return PortableModel(load_bundle(model), device, precision, realtime, strength).dehazer
