"""Checks that every node of the cluster can use the files that a job names."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import ray

from raydehaze.cluster.session import is_embedded, live_nodes, on_node
from raydehaze.errors import UserError
from raydehaze.storage.location import Location

_ANSWER_SECONDS = 300  # A task for a node that has gone may wait for ever.


def require_access(files: Sequence[Location], results: Location | None) -> None:
    """Every node must see `files`, and write to the very folder `results` that this one does."""
    if is_embedded():
        return
    probe = ray.remote(num_cpus=0, max_retries=0)(_probe)
    with results.marker() if results else nullcontext() as marker:
        seen = [*filter(None, [marker]), *files]
        answers = [
            (node, probe.options(label_selector=on_node(node["NodeID"])).remote(seen, results))
            for node in live_nodes()
        ]
        for node, answer in answers:
            if fault := _fault(answer):
                raise UserError(f"On the node {node['NodeManagerAddress']}: {fault}")


@contextmanager
def guarded[T, R](work: Callable[[T], R], results: Location | None) -> Iterator[Callable[[T], R]]:
    """`work` that refuses to write to another disk, on a node that joins after the check."""
    if not (results and results.is_local):
        yield work
    else:
        with results.marker() as marker:
            yield functools.partial(_beside, marker, work)


def _beside[T, R](marker: Location, work: Callable[[T], R], task: T) -> R:
    if fault := _probe([marker], None):
        raise UserError(f"On the node {ray.util.get_node_ip_address()}: {fault}")
    return work(task)


def _probe(files: Sequence[Location], results: Location | None) -> str | None:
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


def _fault(answer: ray.ObjectRef) -> str | None:
    try:
        return ray.get(answer, timeout=_ANSWER_SECONDS)
    except (ray.exceptions.RayTaskError, ray.exceptions.RaySystemError) as error:
        cause = str(error).strip().splitlines()[-1]
        return f"raydehaze does not run ({cause}). Install it there, or use raydehaze submit."
    except ray.exceptions.RayError:  # A spot node may go at any time.
        return None
