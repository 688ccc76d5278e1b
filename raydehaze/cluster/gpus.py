"""Decides whether work runs on GPUs. Ray counts some that torch cannot use."""

import logging

from raydehaze.cluster.autoscaling import grow
from raydehaze.cluster.nodes import address_of, faults_of
from raydehaze.cluster.session import is_embedded, live_nodes
from raydehaze.errors import UserError

_faults: dict[str, str | None] = {}  # By node. Finding one out takes seconds.
_log = logging.getLogger(__name__)


def count_gpus() -> int:
    """Those with a CPU beside them, as a worker needs."""
    sizes = (node["Resources"] for node in live_nodes())
    return sum(int(size.get("GPU", 0)) for size in sizes if size.get("CPU"))


def has_gpus() -> bool:
    """Now, or once the cluster has grown."""
    return count_gpus() > 0 or grow({"GPU": 1}, 1, is_needed=False)


def gpus_work(is_required: bool) -> bool:
    """Only a private cluster falls back: on a joined one, that would waste its paid GPUs."""
    nodes = [node for node in live_nodes() if node["Resources"].get("GPU")]
    new = [node for node in nodes if node["NodeID"] not in _faults]
    _faults.update((n["NodeID"], fault) for n, fault in faults_of(new, _fault, uses_gpu=True))
    for node in nodes:
        if not (fault := _faults.get(node["NodeID"])):
            continue
        if is_required or not is_embedded():
            place = "this machine" if is_embedded() else f"the node {address_of(node)}"
            raise UserError(
                f"The GPU of {place} cannot be used: {fault} To work without GPUs, choose the "
                "device cpu."
            )
        if new:
            _log.warning(f"Using the CPU, because the GPU cannot be used: {fault}")
        return False
    return True


def _fault() -> str | None:
    from raydehaze.inference.compute import gpu_fault  # Data tasks start without torch.

    return gpu_fault()
