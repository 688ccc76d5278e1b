"""Resolves a MODEL argument. A bundle loads without MLflow or Ray."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from raydehaze.errors import UserError
from raydehaze.inference.baselines import BASELINES
from raydehaze.inference.bundle import Bundle, hash_weights
from raydehaze.networks import NETWORKS
from raydehaze.storage.location import MANIFEST, Location

STARTER = "starter"
STARTER_FOLDER = Location.of(Path(__file__).parent / STARTER)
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


def load_bundle(model: str, trust_code: bool = False) -> Bundle:
    if model in BASELINES:
        return Bundle(model, BASELINES[model](None))
    with bundle_folder(model) as folder:
        return load_dehazing_bundle(folder, trust_code)


def load_dehazing_bundle(folder: Location, trust_code: bool) -> Bundle:
    bundle = Bundle.load(folder, trust_code)
    if not NETWORKS[bundle.network].dehazes:
        raise UserError(f"That is a {bundle.network} estimator, not a dehazing model.")
    return bundle


def model_stamp(model: str) -> str:
    """Changes when the name comes to mean another model."""
    if model in BASELINES:
        return model
    if model == STARTER:
        return hash_weights(load_bundle(model).model)
    try:
        return pinned(model) if is_registered(model) else Location.of(model).stamp()
    except UserError:
        return "missing"
