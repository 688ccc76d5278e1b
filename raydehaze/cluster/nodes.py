"""Asks a question on each of the cluster's nodes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from raydehaze.cluster.session import SEE_ALL_GPUS, on_node
from raydehaze.errors import last_line

_ANSWER_SECONDS = 300  # A task for a node that has gone may wait for ever.


@dataclass(frozen=True)
class Failure:
    message: str  # With its fix.
    is_gone: bool = False  # A spot node may go at any time.


def address_of(node: dict[str, Any]) -> str:
    return str(node["NodeManagerAddress"])


def ask_nodes[R](
    nodes: Sequence[dict[str, Any]], question: Callable[[str, str], R], uses_gpu: bool = False
) -> Iterator[tuple[dict[str, Any], R | Failure]]:
    """`question` gets the node's id and address, and with `uses_gpu` sees all its GPUs.

    It reserves nothing, so a busy node answers too.
    """

    def ask(node_id: str, address: str) -> R:
        return question(node_id, address)

    # Only the end of a process frees what CUDA took.
    own_process = {"max_calls": 1, "runtime_env": {"env_vars": SEE_ALL_GPUS}} if uses_gpu else {}
    task = ray.remote(num_cpus=0, max_retries=0, **own_process)(ask)
    answers = [
        task.options(label_selector=on_node(node["NodeID"])).remote(
            node["NodeID"], address_of(node)
        )
        for node in nodes
    ]
    for node, answer in zip(nodes, answers, strict=True):
        try:
            yield node, ray.get(answer, timeout=_ANSWER_SECONDS)
        except (ray.exceptions.RayTaskError, ray.exceptions.RaySystemError) as error:
            fix = "Install it there, or use raydehaze submit."
            yield node, Failure(f"raydehaze does not run ({last_line(error)}). {fix}")
        except ray.exceptions.RayError as error:
            fix = "See that it runs, has free memory, and that the head can reach all its ports."
            yield node, Failure(f"It did not answer ({type(error).__name__}). {fix}", is_gone=True)


def faults_of(
    nodes: Sequence[dict[str, Any]], find_fault: Callable[[], str | None], uses_gpu: bool = False
) -> Iterator[tuple[dict[str, Any], str | None]]:
    """Of the nodes that are still there."""
    for node, answer in ask_nodes(nodes, lambda *_: find_fault(), uses_gpu):
        if not isinstance(answer, Failure):
            yield node, answer
        elif not answer.is_gone:
            yield node, answer.message
