import contextlib
import json
import os
import sys
import time

import psutil
import pytest

COMMAND = [sys.executable, "-m", "raydehaze"]


def typed(settings):
    return [f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in settings.items()]


class Watched:
    """A running command, with every process that it started and every address that they used."""

    def __init__(self, arguments, folder):
        self.user_home, self.out, self.err = folder / "user", folder / "out", folder / "err"
        self.user_home.mkdir(exist_ok=True)
        environment = os.environ | {"HOME": str(self.user_home)}
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = psutil.Popen(
                COMMAND + arguments, stdout=out, stderr=err, env=environment
            )
        self.children, self.addresses = set(), set()

    def until(self, condition=lambda: False, seconds=180):
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and not condition():
            if time.monotonic() > deadline:
                self.process.kill()
                pytest.fail(f"Timed out:\n{self.err.read_text()}")
            with contextlib.suppress(psutil.Error):
                self.children.update(self.process.children(recursive=True))
            pids = {process.pid for process in (self.process, *self.children)}
            for connection in psutil.net_connections():
                if connection.pid in pids:
                    self.addresses.update(a.ip for a in (connection.laddr, connection.raddr) if a)
            time.sleep(0.4)

    def end_children(self):
        """After a kill, Ray's agents would linger for a minute or two."""
        for child in self.children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()

    def survivors(self):
        _, alive = psutil.wait_procs(self.children, timeout=5)
        return [child.cmdline() for child in alive if child.status() != psutil.STATUS_ZOMBIE]
