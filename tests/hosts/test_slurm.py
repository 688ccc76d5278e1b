"""`infra/slurm.sh`, with real Ray on separate hosts. A script stands in for Slurm's `srun`."""

import contextlib
import os
import shlex
import sys
from pathlib import Path

import psutil
from commands import typed
from harness import Run
from hosts import INFRA


def test_the_script_trains_and_takes_a_checkpoint_at_the_time_limit(hosts, tmp_path):
    tasks = [f'SLURM_NODEID={n} {shlex.join(hosts.on(f"host-{n}"))} "$@" &' for n in range(2)]
    (srun := tmp_path / "srun").write_text("\n".join(["#!/bin/bash", "shift", *tasks, "wait"]))
    srun.chmod(0o755)
    variables = {
        "PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath]),
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NUM_NODES": "2",
        "SLURM_CPUS_ON_NODE": "1",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    }
    run = Run("slurm", {"train.steps": 10**6})
    script = ["bash", str(INFRA / "slurm.sh"), "train", "sgdn-small", *typed(run.settings)]
    hosts.spawn_on("host-0", "job", script, variables)
    run.advance()
    started = (job := hosts.processes["job"]).children(recursive=True)
    try:
        job.terminate()
        assert job.wait(90) != 0
        assert run.tracked().info.status == "KILLED"
        assert run.logged_steps()[-1] == max(run.checkpoints())
    finally:
        for process in started:  # As Slurm would.
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
