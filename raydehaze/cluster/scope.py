"""Lets the stages of one command share a cluster, without importing Ray until one needs it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

_scopes: list[ExitStack] = []


@contextmanager
def cluster_scope() -> Iterator[None]:
    """A connection made inside lasts until the outermost scope ends."""
    with ExitStack() as stack:
        _scopes.append(stack)
        stack.callback(_scopes.pop)
        yield


def hold(connection: AbstractContextManager[None]) -> None:
    _scopes[0].enter_context(connection)
