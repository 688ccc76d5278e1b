"""Checks that every node of the cluster can use the files that a job names."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import ray

from raydehaze.cluster.nodes import address_of, faults_of
from raydehaze.cluster.session import is_embedded, live_nodes
from raydehaze.errors import UserError
from raydehaze.storage.location import Location


def require_access(files: Sequence[Location], results: Location | None) -> None:
    """Every node must see `files`, and write to the very folder `results` that this one does."""
    if is_embedded():
        return
    with results.marker() if results else nullcontext() as marker:
        probe = functools.partial(access_fault, [*filter(None, [marker]), *files], results)
        for node, fault in faults_of(live_nodes(), probe):
            if fault:
                raise UserError(f"On the node {address_of(node)}: {fault}")


@contextmanager
def guarded[T, R](work: Callable[[T], R], results: Location | None) -> Iterator[Callable[[T], R]]:
    """`work` that refuses to write to another disk, on a node that joins after the check."""
    if not (results and results.is_local):
        yield work
    else:
        with results.marker() as marker:
            yield functools.partial(_beside, marker, work)


def _beside[T, R](marker: Location, work: Callable[[T], R], task: T) -> R:
    if fault := access_fault([marker], None):
        raise UserError(f"On the node {ray.util.get_node_ip_address()}: {fault}")
    return work(task)


def access_fault(files: Sequence[Location], results: Location | None) -> str | None:
    try:
        for file in files:
            if not file.is_file():
                return (
                    f"{file.parent} is not the same place as on the driver's node. Use an s3:// "
                    "prefix, or a folder that all nodes share."
                )
        if results:
            results.check_writable()
    except UserError as error:
        return f"{error} Each node has its own environment and permissions."
    return None
