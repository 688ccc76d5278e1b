"""`submit`: any other verb as a Ray job."""

import contextlib
import getpass
import json
import os
import re
import secrets
import shlex
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from raydehaze.cluster.job_package import SUBMITTERS_TRACKING_URI, JobPackage
from raydehaze.cluster.submit import JOB_MODULE, Jobs
from raydehaze.errors import UserError, redact
from raydehaze.progress import console
from raydehaze.results import JobState
from raydehaze.storage.location import Location

_STOP_GRACE_SECONDS = 90  # Ray's own three are too few for a last checkpoint.


def submit(
    command: Sequence[str],
    *,
    address: str | None = None,
    config: str | None = None,
    paths: Sequence[str] = (),
    detach: bool = False,
    python: str = "python",
) -> JobState:
    """`command` starts with a verb. `config` is the argument in it that names a YAML file.

    `paths` are the files and folders that it reads or writes, which must be the cluster's too.
    """
    local = [path for path in paths if Location.of(path).is_local]
    _refuse([path for path in local if not os.path.isabs(path.removeprefix("file://"))])
    job = f"{command[0]}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    variables = {"RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_GRACE_SECONDS)}
    with contextlib.suppress(OSError):  # A container's user may have no name.
        variables["RAYDEHAZE_USER"] = getpass.getuser()
    tracking = os.environ.get("MLFLOW_TRACKING_URI", "")
    if tracking.startswith("http"):
        variables[SUBMITTERS_TRACKING_URI] = redact(tracking)
    with tempfile.TemporaryDirectory() as scratch:
        job_package = JobPackage(Path(scratch))
        entry = [python, "-P", "-m", JOB_MODULE, *job_package.pack(command, config)]
        jobs, here = Jobs(address), (Location.of(path) for path in local)
        _refuse([each.uri for each in here if each.exists() and not jobs.sees(each.uri)])
        jobs.submit(job, shlex.join(entry), job_package.package, variables)
    console.print(f"Submitted {job}")
    return _describe(jobs, job) if detach else _follow(jobs, job)


def _refuse(paths: Sequence[str]) -> None:
    if paths:
        raise UserError(
            f"{paths[0]} is a path on this machine, and data does not travel with a job. Give an "
            "s3:// prefix, or the absolute path of a folder that all nodes share."
        )


def show(job: str, *, address: str | None = None) -> JobState:
    return _describe(Jobs(address), job)


def follow(job: str, *, address: str | None = None) -> JobState:
    """Print the job's log until it ends."""
    return _follow(Jobs(address), job)


def stop(job: str, *, address: str | None = None) -> JobState:
    """Returns once the job has ended."""
    jobs = Jobs(address)
    jobs.stop(job)
    while jobs.state(job)["exit_code"] is None:
        time.sleep(1)
    return _describe(jobs, job)


def _follow(jobs: Jobs, job: str) -> JobState:
    try:
        for text in jobs.follow(job):
            console.print(text, end="")
    except KeyboardInterrupt:
        console.print(f"The job goes on. Use raydehaze submit --follow {job}, or --stop {job}.")
        raise
    return _describe(jobs, job)


def _describe(jobs: Jobs, job: str) -> JobState:
    """The job's state, over the result of a verb that was given `--json`."""
    state, result, log = jobs.state(job), {}, jobs.log(job).strip()
    for line in log.splitlines():
        if line.startswith('{"') and state["exit_code"] is not None:
            with contextlib.suppress(json.JSONDecodeError):
                result = json.loads(line)
        elif line.strip():
            state["progress"] = line
    if state["status"] == "FAILED":
        causes = re.findall(r"(?m)^(?:[\d: -]+)?Error: (.*)", log)
        is_crash = "Traceback (most recent call last)" in log
        state["message"] = (
            causes[-1] if causes else state["progress"] if is_crash else state["message"]
        )
    return cast(JobState, result | state)
