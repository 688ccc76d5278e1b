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


def grow(each: Mapping[str, float], count: int) -> bool:
    """Wait until the cluster has room for `count` workers. False if it never can."""
    if is_embedded() or not _autoscales():
        return False
    # As one group, so that no node is started for a request that cannot be met in full.
    group = ray.util.placement_group([{name: each[name] for name in each if each[name]}] * count)
    next_note = time.monotonic() + 10
    try:
        while not group.wait(1):
            if _is_refused(group.id.hex()):
                return False
            if time.monotonic() > next_note:
                _log.warning(f"Waiting for the cluster to make room for {count} worker(s).")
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
    # It also calls a request infeasible while other jobs hold the room.
    total, free = ray.cluster_resources(), ray.available_resources()
    is_idle = all(free.get(name, 0) >= total.get(name, 0) for name in ("CPU", "GPU"))
    return is_idle and any(group in request.details for request in refused)
