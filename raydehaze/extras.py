"""Imports the packages that only some features need."""

from importlib import import_module
from types import ModuleType

from raydehaze.errors import UserError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs the package {error.name}. Install raydehaze's `{extra}` extra, as in "
            f"pip install '.[{extra}]'."
        ) from None


def import_transformers(extra: str) -> ModuleType:
    transformers = import_extra("transformers", extra)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
