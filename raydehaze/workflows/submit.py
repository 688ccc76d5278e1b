"""`submit`: any other verb as a Ray job."""

import contextlib
import json
import os
import secrets
import shlex
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from raydehaze.cluster.job_package import SUBMITTERS_TRACKING_URI, JobPackage
from raydehaze.cluster.submit import Jobs
from raydehaze.errors import redact
from raydehaze.progress import console
from raydehaze.results import JobState

_STOP_GRACE_SECONDS = 90  # Ray's own three are too few for a last checkpoint.


def submit(
    command: Sequence[str],
    *,
    address: str | None = None,
    config: str | None = None,
    detach: bool = False,
    python: str = "python",
) -> JobState:
    """`command` starts with a verb. `config` is the argument in it that names a YAML file."""
    job = f"{command[0]}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    variables = {"RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_GRACE_SECONDS)}
    tracking = os.environ.get("MLFLOW_TRACKING_URI", "")
    if tracking.startswith("http"):
        variables[SUBMITTERS_TRACKING_URI] = redact(tracking)
    with tempfile.TemporaryDirectory() as scratch:
        job_package = JobPackage(Path(scratch))
        entry = [python, "-P", "-m", "raydehaze.cli.job", *job_package.pack(command, config)]
        jobs = Jobs(address)
        jobs.submit(job, shlex.join(entry), job_package.package, variables)
    console.print(f"Submitted {job}")
    return _describe(jobs, job) if detach else _follow(jobs, job)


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
    state, result = jobs.state(job), {}
    for line in jobs.log(job).splitlines() if state["exit_code"] is not None else []:
        if line.startswith('{"'):
            with contextlib.suppress(json.JSONDecodeError):
                result = json.loads(line)
    return cast(JobState, result | state)
