"""Asks an autoscaling cluster for nodes that it does not have yet."""

import logging
import time
from collections.abc import Mapping

import ray

from raydehaze.cluster.internals import autoscales, is_refused
from raydehaze.cluster.session import is_embedded

_SECONDS_BETWEEN_NOTES = 300
_log = logging.getLogger(__name__)


def grow(each: Mapping[str, float], count: int, is_needed: bool = True) -> bool:
    """Wait until the cluster has room for `count` workers.

    False if it never can or, where they are not needed, if it cannot start them now.
    """
    if is_embedded() or not autoscales():
        return False
    # As one group, so that no node is started for a request that cannot be met in full.
    bundle = {name: float(amount) for name, amount in each.items() if amount}
    group = ray.util.placement_group([bundle] * count)
    next_note = time.monotonic() + 10
    try:
        while not group.wait(1):
            # The autoscaler also refuses a request while other jobs hold the room.
            if is_refused(group.id.hex()) and (not is_needed or _is_idle()):
                return False
            if time.monotonic() > next_note:
                _log.warning(
                    f"Waiting for the cluster to make room for {count} worker(s) of {bundle}."
                )
                next_note += _SECONDS_BETWEEN_NOTES
        return True
    finally:
        ray.util.remove_placement_group(group)


def _is_idle() -> bool:
    total, free = ray.cluster_resources(), ray.available_resources()
    return all(free.get(name, 0) >= total.get(name, 0) for name in ("CPU", "GPU"))
