"""A Ray cluster of several nodes, an S3 server and an MLflow server, all on loopback.

    python infra/sandbox.py [FOLDER] [--nodes 2] [--cpus 1]

It needs raydehaze installed, and `minio` on the PATH (conda-forge has it as `minio-server`).
It runs until Ctrl-C. FOLDER keeps the bucket and the runs for the next time.
"""

import argparse
import contextlib
import json
import os
import secrets
import shlex
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import boto3
import psutil

HOST, BUCKET = "127.0.0.1", "raydehaze"
_START_SECONDS = 180
_STAY_ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
}


class Sandbox:
    """Each part is a process with a name, which can be killed and started again."""

    host = HOST

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.ports = {name: _free_port() for name in ("s3", "mlflow", "gcs", "jobs")}
        self.processes: dict[str, psutil.Popen] = {}
        self.ray_folder = Path(tempfile.mkdtemp(prefix="ray"))  # Short, for the sockets in it.
        self.environment = {
            "RAY_ADDRESS": self._url("jobs"),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "MLFLOW_TRACKING_URI": self._url("mlflow"),
            "AWS_ENDPOINT_URL": self._url("s3"),
            "AWS_ACCESS_KEY_ID": "sandbox",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for name in reversed(list(self.processes)):
            self.kill(name)
        shutil.rmtree(self.ray_folder, ignore_errors=True)

    def start_s3(self) -> None:
        if not shutil.which("minio"):
            sys.exit("minio is not on the PATH. conda-forge has it as minio-server.")
        user, password = (
            self.environment[f"AWS_{n}"] for n in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")
        )
        address = f"{self.host}:{self.ports['s3']}"
        command = ["minio", "server", str(self.folder / "s3"), "--address", address, "--quiet"]
        self._spawn("s3", command, {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password})
        self._await("s3", self.ports["s3"])
        client = boto3.client("s3", "us-east-1", None, True, None, self._url("s3"), user, password)
        with contextlib.suppress(client.exceptions.BucketAlreadyOwnedByYou):
            client.create_bucket(Bucket=BUCKET)

    def start_mlflow(self) -> None:
        command = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
        command += ["--host", self.host, "--port", str(self.ports["mlflow"])]
        command += ["--backend-store-uri", f"sqlite:///{self.folder}/mlflow.db"]
        command += ["--artifacts-destination", f"s3://{BUCKET}/mlflow"]
        self._spawn("mlflow", command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
        self._await("mlflow", self.ports["mlflow"])

    def start_head(self, variables: Mapping[str, str] | None = None, **options: Any) -> None:
        """It runs the drivers and holds no workers, as in `kuberay/`."""
        options |= {"gcs_server_port": self.ports["gcs"], "dashboard_port": self.ports["jobs"]}
        options |= {"include_dashboard": True, "dashboard_host": HOST, "num_cpus": 0}
        self._start_ray("head", options, variables or {}, ())

    def start_node(
        self,
        name: str,
        cpus: int,
        gpus: int = 0,
        variables: Mapping[str, str] | None = None,
        launcher: Sequence[str] = (),
    ) -> None:
        """`launcher` is a command that runs the node, perhaps with a disk of its own."""
        options = {"gcs_address": f"{HOST}:{self.ports['gcs']}", "num_cpus": cpus, "num_gpus": gpus}
        options["include_log_monitor"] = False  # The head's already reads this folder of logs.
        self._start_ray(name, options, variables or {}, launcher)

    def kill(self, name: str) -> None:
        """Without warning, and with all that it started."""
        process = self.processes.pop(name)
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()

    def _start_ray(
        self,
        name: str,
        options: dict[str, Any],
        variables: Mapping[str, str],
        launcher: Sequence[str],
    ) -> None:
        # With this file in its home, Ray does not ask the clouds' metadata addresses where it is.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        ready = _free_port()
        arguments = json.dumps([options | {"temp_dir": str(self.ray_folder)}, ready])
        command = [*launcher, sys.executable, __file__, "--ray-node", arguments]
        self._spawn(name, command, {"HOME": str(self.folder), **variables})
        self._await(name, ready)

    def _spawn(self, name: str, command: Sequence[str], variables: Mapping[str, str]) -> None:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = {**os.environ, **self.environment, **_STAY_ON_LOOPBACK, "PATH": path}
        for inherited in ("RAY_ADDRESS", "RAYDEHAZE_HOME"):
            environment.pop(inherited, None)
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = psutil.Popen(
                command,
                env=environment | dict(variables),
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _await(self, name: str, port: int, host: str | None = None) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self.processes[name].poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection((host or self.host, port)):
                return
            time.sleep(0.2)
        sys.exit(f"{name} did not start. See {self.folder / name}.log")

    def _url(self, name: str) -> str:
        return f"http://{self.host}:{self.ports[name]}"


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def _run_ray_node(options: dict[str, Any], ready: int) -> None:
    """`ray start` refuses to join a cluster that listens on loopback alone."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray._private.utils import write_ray_address

    ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
    sizes = {"num_gpus": 0, "object_store_memory": 1 << 30}
    node = Node(RayParams(**ports | sizes | options), head="gcs_address" not in options)
    write_ray_address(node.gcs_address, options["temp_dir"])  # Or jobs may join another cluster.
    with socket.create_server((HOST, ready)):
        signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path(".raydehaze/sandbox"))
    parser.add_argument("--nodes", type=int, default=2, help="Worker nodes.")
    parser.add_argument("--cpus", type=int, default=1, help="CPUs that each node declares.")
    parser.add_argument("--ray-node", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.ray_node:
        _run_ray_node(*arguments.ray_node)
        return
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Sandbox(arguments.folder) as sandbox:
        sandbox.start_s3()
        sandbox.start_mlflow()
        sandbox.start_head()
        for number in range(arguments.nodes):
            sandbox.start_node(f"node-{number}", arguments.cpus)
        (settings := sandbox.folder / "env").touch(0o600)
        settings.write_text("".join(f"export {k}={v}\n" for k, v in sandbox.environment.items()))
        print(
            f"Ready. MLflow is at {sandbox.environment['MLFLOW_TRACKING_URI']}. In another shell:",
            f"  source {shlex.quote(str(settings))}",
            f"  raydehaze submit -- run demo cluster.workers={arguments.nodes} "
            f"run.storage=s3://{BUCKET}/demo",
            sep="\n",
            flush=True,
        )
        signal.pause()


if __name__ == "__main__":
    main()
