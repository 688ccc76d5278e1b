"""Checks that every node of the cluster can use the files that a job names."""

from collections.abc import Callable
from functools import partial

import ray

from raydehaze.cluster.session import is_embedded, live_nodes, on_node
from raydehaze.errors import UserError
from raydehaze.storage import Location

_NOT_SHARED = "Use an s3:// prefix, or a folder that all nodes share."


def require_writable_everywhere(folder: Location) -> None:
    if not is_embedded():
        with folder.marker() as marker:
            _on_every_node(partial(_probe, marker, folder, writes=True))


def require_readable_everywhere(file: Location, folder: Location) -> None:
    """`file` is one that lies in `folder`."""
    if not is_embedded():
        _on_every_node(partial(_probe, file, folder, writes=False))


def _probe(file: Location, folder: Location, writes: bool) -> str | None:
    try:
        if not file.is_file():
            return f"{folder} is not the same place as on the driver's node. {_NOT_SHARED}"
        if writes:
            folder.check_writable()
    except UserError as error:
        return f"{error} Each node takes these from its own environment."
    return None


def _on_every_node(probe: Callable[[], str | None]) -> None:
    task = ray.remote(num_cpus=0, max_retries=0)(lambda work: work())
    answers = [
        (node, task.options(scheduling_strategy=on_node(node["NodeID"])).remote(probe))
        for node in live_nodes()
    ]
    for node, answer in answers:
        try:
            fault = ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            cause = str(error).strip().splitlines()[-1]
            fault = f"raydehaze does not run ({cause}). Install it there, or use raydehaze submit."
        except ray.exceptions.RayError:  # A spot node may go at any time.
            continue
        if fault:
            raise UserError(f"On the node {node['NodeManagerAddress']}: {fault}")
