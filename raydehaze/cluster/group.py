"""Joins a run's workers in a torch process group."""

import socket
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import ray.train
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch import distributed

from raydehaze.storage.retry import PATIENCE_SECONDS

_PEER_TIMEOUT = timedelta(seconds=1.5 * PATIENCE_SECONDS)  # A peer may be waiting for storage.


@dataclass
class GroupConfig(TorchConfig):
    """Ranks meet at rank 0's own address. Left to itself, torch listens on all interfaces."""

    @property
    def backend_cls(self) -> type:
        return _GroupBackend


class _GroupBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: GroupConfig) -> None:
        on_gpus = worker_group.get_resources_per_worker().get("GPU", 0) > 0
        meeting = worker_group.execute_single(0, _listen)
        worker_group.execute(_join_group, "nccl" if on_gpus else "gloo", *meeting)


def _listen() -> tuple[str, int, int]:
    host = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, 0), family=family)
    return host, listener.getsockname()[1], listener.detach()


def _join_group(backend: str, host: str, port: int, descriptor: int) -> None:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    store = distributed.TCPStore(
        host, port, size, rank == 0, master_listen_fd=descriptor if rank == 0 else None
    )
    distributed.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=_PEER_TIMEOUT
    )
