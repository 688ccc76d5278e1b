"""Asks an autoscaling cluster for nodes that it does not have yet."""

import json
import logging
import time
from collections.abc import Mapping

import ray
from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.experimental.internal_kv import _internal_kv_get, internal_kv_get_gcs_client

from raydehaze.cluster.session import is_embedded

_SECONDS_BETWEEN_NOTES = 300
_log = logging.getLogger(__name__)


def grow(each: Mapping[str, float], count: int, is_needed: bool = True) -> bool:
    """Wait until the cluster has room for `count` workers.

    False if it never can or, where they are not needed, if it cannot start them now.
    """
    if is_embedded() or not _autoscales():
        return False
    # As one group, so that no node is started for a request that cannot be met in full.
    bundle = {name: float(amount) for name, amount in each.items() if amount}
    group = ray.util.placement_group([bundle] * count)
    next_note = time.monotonic() + 10
    try:
        while not group.wait(1):
            # The autoscaler also refuses a request while other jobs hold the room.
            if _is_refused(group.id.hex()) and (not is_needed or _is_idle()):
                return False
            if time.monotonic() > next_note:
                _log.warning(
                    f"Waiting for the cluster to make room for {count} worker(s) of {bundle}."
                )
                next_note += _SECONDS_BETWEEN_NOTES
        return True
    finally:
        ray.util.remove_placement_group(group)


def _autoscales() -> bool:
    if is_autoscaler_v2():
        return True
    # A fixed cluster runs the older autoscaler too, with a made-up type for each node.
    status = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}")
    kinds = (status.get("autoscaler_report") or {}).get("active_nodes", {})
    return any(not kind.startswith("node_") for kind in kinds)


def _is_refused(group: str) -> bool:
    """Only the second version of the autoscaler gives a verdict."""
    reply = GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status())
    refused = reply.autoscaling_state.infeasible_gang_resource_requests
    return any(group in request.details for request in refused)


def _is_idle() -> bool:
    total, free = ray.cluster_resources(), ray.available_resources()
    return all(free.get(name, 0) >= total.get(name, 0) for name in ("CPU", "GPU"))
