"""All that rests on Ray's insides, each with its reason. `test_ray_internals.py` tests each."""

import json
from typing import Any

import ray
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow import fs
from ray._private import node, ray_constants
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.experimental.internal_kv import _internal_kv_get, internal_kv_get_gcs_client

MEMORY_ROOT = "/raydehaze"


def start_off_the_network(folder: str, **options: Any) -> None:
    """`ray.init` for a private cluster, with its files in `folder`.

    Ray's dashboard process asks three clouds' metadata addresses even when it is switched off.
    The switches that keep listeners on loopback, and `uv run` from uploading the current folder,
    are read when Ray is imported, which the user's program may have done already.
    """
    changes = [
        (node.Node, "start_api_server", lambda *arguments, **options: None),
        (ray_constants, "ENABLE_RAY_CLUSTER", False),
        (ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ]
    before = [(owner, name, getattr(owner, name)) for owner, name, _ in changes]
    try:
        for change in changes:
            setattr(*change)
        ray.init("local", include_dashboard=False, _temp_dir=folder, **options)
    finally:
        for change in before:
            setattr(*change)


def autoscales() -> bool:
    """No public call tells, and a request to a fixed cluster would wait for ever."""
    if is_autoscaler_v2():
        return True
    # A fixed cluster runs the older autoscaler too, with a made-up type for each node.
    status = json.loads(_internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS) or "{}")
    kinds = (status.get("autoscaler_report") or {}).get("active_nodes", {})
    return any(not kind.startswith("node_") for kind in kinds)


def is_refused(placement_group: str) -> bool:
    """Whether the autoscaler can never place it. Only its second version says, and only here."""
    reply = GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status())
    refused = reply.autoscaling_state.infeasible_gang_resource_requests
    return any(placement_group in request.details for request in refused)


class _SharedLooking(fs.FSSpecHandler):
    def get_file_info(self, paths: list[str]) -> list[Any]:
        # Imported here, because Ray Train would add a second to the start of every task.
        from ray.train.v2._internal.constants import VALIDATE_STORAGE_MARKER_FILENAME

        # Ray looks for this file from every process, to see that the storage is shared.
        if all(path.endswith(VALIDATE_STORAGE_MARKER_FILENAME) for path in paths):
            return [fs.FileInfo(path, fs.FileType.File) for path in paths]
        return list(super().get_file_info(paths))


def memory_storage() -> dict[str, Any]:
    """`RunConfig` arguments. Given the real storage, Ray would fail with its every outage."""
    filesystem = fs.PyFileSystem(_SharedLooking(MemoryFileSystem()))
    return {"storage_path": MEMORY_ROOT, "storage_filesystem": filesystem}
