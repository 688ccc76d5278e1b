"""Separate hosts on one machine, as Linux namespaces joined by a bridge with no route out.

Each has its own name, which resolves to loopback as on Debian, and its own writable folders.
"""

import re
import socket
import subprocess
from pathlib import Path

import psutil
from sandbox import Sandbox

INFRA = Path(__file__).resolve().parents[2] / "infra"
OWN_FOLDER, GCS_PORT, NODE_PORT, JOBS_PORT = "/var/tmp", 6379, 6380, 8265
_SET_UP = f"""
set -e
hostname "$0"
mount -t tmpfs none {OWN_FOLDER}
mount -t tmpfs none /dev/shm
printf '127.0.0.1 localhost %s\\n127.0.1.1 %s\\n' "$1" "$0" > {OWN_FOLDER}/hosts
echo '{{}}' > {OWN_FOLDER}/ray_bootstrap_config.yaml
mount --bind {OWN_FOLDER}/hosts /etc/hosts
mount --rbind /tmp /tmp
mount -o remount,bind,ro /tmp
ip link set lo up
echo ready
exec sleep infinity
"""
_OWN_VARIABLES = dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), OWN_FOLDER)


def _run(*command):
    subprocess.run(list(map(str, command)), check=True)


def launchers_ray_settings():
    """The tests start Ray with what `infra/` sets, so they fail if that is too little."""
    return dict(re.findall(r"--env (RAY_[a-z_]+)=(\S+)", (INFRA / "aws.yaml").read_text()))


class Hosts(Sandbox):
    """S3 and MLflow are at the bridge's address, and the first host is Ray's head."""

    host = "10.0.0.1"

    def __init__(self, folder, count, aliases=""):
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError("Run this under `unshare -rn`, to leave your own network alone.")
        super().__init__(folder)
        self.names = [f"host-{number}" for number in range(count)]
        self.environment["RAY_ADDRESS"] = f"http://{self.address('host-0')}:{JOBS_PORT}"
        self._holders = {}
        _run("ip", "link", "add", "name", "hub", "up", "type", "bridge")
        _run("ip", "address", "add", f"{self.host}/24", "dev", "hub")
        for name in self.names:
            self._add(name, aliases)

    def __exit__(self, *exception):
        super().__exit__(*exception)
        for name, holder in self._holders.items():
            _run("ip", "link", "delete", name)
            holder.kill()
            holder.communicate()
        _run("ip", "link", "delete", "hub")

    def address(self, name):
        return f"10.0.0.{10 + self.names.index(name)}"

    def on(self, name):
        """The start of a command that runs there."""
        enter = ["nsenter", f"--target={self._holders[name].pid}", "--net", "--mount", "--uts"]
        own = [f"{variable}={value}" for variable, value in _OWN_VARIABLES.items()]
        return [*enter, "env", f"--chdir={OWN_FOLDER}", *own]

    def spawn_on(self, host, name, command, variables=None, port=None):
        self._spawn(name, [*self.on(host), *command], variables or {})
        if port:
            self._await(name, port, self.address(host))

    def set_link(self, name, state):
        _run("ip", "link", "set", name, state)

    def start_ray(self, name):
        head, own = self.address("host-0"), self.address(name)
        role = f"--address={head}:{GCS_PORT}"
        if own == head:
            role = f"--head --port={GCS_PORT} --dashboard-host={head}"
        command = f"ray start --block {role} --node-ip-address={own} --num-cpus=1 --num-gpus=0"
        command += f" --node-manager-port={NODE_PORT} --object-store-memory={1 << 30}"
        settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"} | launchers_ray_settings()
        self.spawn_on(name, name, command.split(), settings, NODE_PORT)
        if own == head:
            self._await(name, JOBS_PORT, head)

    def _add(self, name, aliases):
        command = ["unshare", "--net", "--mount", "--uts", "sh", "-c", _SET_UP, name, aliases]
        self._holders[name] = holder = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
        assert holder.stdout.readline() == "ready\n"
        peer = ["peer", "name", "eth0", "netns", holder.pid]
        _run("ip", "link", "add", "name", name, "master", "hub", "up", "type", "veth", *peer)
        _run(*self.on(name), "ip", "address", "add", f"{self.address(name)}/24", "dev", "eth0")
        _run(*self.on(name), "ip", "link", "set", "eth0", "up")
