"""Imports the packages that only some features need."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from raydehaze.errors import UserError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise _lacking(error.name, extra) from None


def require_extra(module: str, extra: str) -> None:
    """For a package whose files are wanted, and not its code."""
    if not find_spec(module):
        raise _lacking(module, extra)


def _lacking(package: str | None, extra: str) -> UserError:
    return UserError(
        f"This needs the package {package}. Install raydehaze's `{extra}` extra, as in "
        f"pip install '.[{extra}]'."
    )


def import_transformers(extra: str) -> ModuleType:
    transformers = import_extra("transformers", extra)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
