"""Joins the cluster that `RAY_ADDRESS` names, or starts a private one on loopback."""

import logging
import os
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import ray

from raydehaze.cluster.address import cluster_address, jobs_address
from raydehaze.cluster.internals import start_off_the_network
from raydehaze.cluster.scope import hold
from raydehaze.cluster.scratch import scratch_folder
from raydehaze.environment import environment
from raydehaze.errors import UserError
from raydehaze.progress import console

SEE_ALL_GPUS = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}  # In a task that reserves none.
_EMBEDDED = "raydehaze_embedded"  # A resource that marks a cluster as our own.
_NO_DASHBOARD = "http://127.0.0.1:1"  # A port that refuses at once.
_TOKEN = secrets.token_hex(32)  # One per process: Ray caches the first that it sees.


def connect() -> None:
    """Inside a `cluster_scope`. A connection that the caller made is used as it is."""
    if not ray.is_initialized():
        if not (address := cluster_address()) and jobs_address():
            console.print("This runs here. For the cluster, use: raydehaze submit -- ...")
        on_termination = signal.getsignal(signal.SIGTERM)
        hold(_joined(address) if address else _embedded())
        if signal.getsignal(signal.SIGTERM) is not on_termination:  # Ray's own exits at once.
            signal.signal(signal.SIGTERM, on_termination)
    logging.getLogger("ray").setLevel(logging.ERROR)


def is_embedded() -> bool:
    return _EMBEDDED in ray.cluster_resources()


def on_node(node_id: str | None = None) -> dict[str, str]:
    """A label selector for that node, by default this one."""
    return {"ray.io/node-id": node_id or ray.get_runtime_context().get_node_id()}


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def cores() -> int:
    """This machine's, within its container's and its affinity's limits."""
    return int(joblib.cpu_count())


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise UserError(
            f"RAY_ADDRESS={address} reaches a cluster from outside. Run this through "
            "`raydehaze submit -- ...`, or unset RAY_ADDRESS to run it here."
        )
    try:
        # Or Ray logs an error that is none, for every pool of restartable Ray Data actors.
        with environment(RAY_BACKEND_LOG_LEVEL=os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded() -> Iterator[None]:
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps every listener on loopback.
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        "NCCL_SOCKET_IFNAME": socket.if_indextoname(1),
        "RAY_AUTH_TOKEN": _TOKEN,  # Or Ray would write one into the user's home.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
        "RAY_CHDIR_TO_TRIAL_DIR": "0",  # So that relative paths work in the user's own code.
        "RAY_DISABLE_DOCKER_CPU_WARNING": "1",
        # A thread that spins for OpenMP's usual 300,000 keeps the one that it awaits off the core.
        "GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "10000"),
    }
    with scratch_folder() as folder, environment(**variables | SEE_ALL_GPUS, RAY_ADDRESS=None):
        try:
            # Ray Train asks the dashboard, and with no address for it waits 12 s after each run.
            with environment(RAY_API_SERVER_ADDRESS=_NO_DASHBOARD):
                start_off_the_network(
                    folder,
                    num_cpus=cores() + 1,  # Training workers share the extra one.
                    resources={_EMBEDDED: 1},
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                )
            yield
        finally:
            ray.shutdown()
