"""Joins a run's workers in a torch process group."""

import os
import socket
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import ray
import ray.train
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, get_device
from torch import distributed

from raydehaze.storage.retry import PATIENCE_SECONDS

_PEER_TIMEOUT = timedelta(seconds=1.5 * PATIENCE_SECONDS)  # A peer may be waiting for storage.
_GPU_BACKENDS = "cpu:gloo,cuda:nccl"  # What the hosts agree on must not wait for a GPU.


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
        worker_group.execute(_join_group, _GPU_BACKENDS if on_gpus else "gloo", *meeting)


def _listen() -> tuple[str, int, int]:
    host = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, 0), family=family)
    return host, listener.getsockname()[1], listener.detach()


def interface_of(host: str) -> str | None:
    """The name of this machine's network interface with that address."""
    wanted = {address[0] for *_, address in socket.getaddrinfo(host, None)}
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, own in interfaces if wanted & {a.address for a in own}), None)


def _join_group(backend: str, host: str, port: int, descriptor: int) -> None:
    context = ray.train.get_context()
    # Gloo would go by the hostname, which often resolves to loopback, and NCCL by a guess.
    if interface := interface_of(ray.util.get_node_ip_address()):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
    # NCCL binds this GPU. Without it, torch guesses one from the global rank.
    os.environ["LOCAL_RANK"] = str(get_device().index or 0)
    rank, size = context.get_world_rank(), context.get_world_size()
    store = distributed.TCPStore(
        host, port, size, rank == 0, master_listen_fd=descriptor if rank == 0 else None
    )
    distributed.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=_PEER_TIMEOUT
    )
