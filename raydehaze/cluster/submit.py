"""Ray's Jobs API: submit a command, read its log, stop it."""

import logging
import re
import secrets
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from raydehaze.cluster.address import jobs_address
from raydehaze.environment import environment
from raydehaze.errors import RunError, UserError, redact
from raydehaze.results import JobState, Record
from raydehaze.storage.retry import is_passing, retry

JOB_MODULE = "raydehaze.cli.job"
_PROBE = "path-probe-"
_DEFAULT_ADDRESS = "http://127.0.0.1:8265"
_LOG_CHARACTERS_A_SECOND = 50_000  # The API gives the whole log each time, so a long one waits.


class Jobs:
    def __init__(self, address: str | None) -> None:
        address = address or jobs_address() or _DEFAULT_ADDRESS
        self.address = address if "://" in address else f"http://{address}"
        for chatty in ("ray", "ray.dashboard.modules.dashboard_sdk"):
            logging.getLogger(chatty).setLevel(logging.ERROR)
        try:
            # Ray would prefer either variable to the address that it is given.
            with environment(RAY_API_SERVER_ADDRESS=self.address):
                self._client = JobSubmissionClient(self.address)
        except AuthenticationError:
            raise UserError(
                f"Ray needs the cluster's token. Set RAY_AUTH_TOKEN to it and, unless the cluster "
                f"is at {redact(self.address)}, give --address."
            ) from None
        except (OSError, RuntimeError, ValueError):
            raise UserError(
                f"No Ray Jobs server answers at {redact(self.address)}. Give --address the "
                f"dashboard's URL, such as {_DEFAULT_ADDRESS} behind a forwarded port."
            ) from None

    def submit(self, job: str, command: str, package: Path, variables: Mapping[str, str]) -> None:
        """Anyone who can list jobs can read `command` and `variables`."""
        # Not as `working_dir`, which two nodes of one machine delete under each other.
        runtime_env = {"py_modules": [str(package)], "env_vars": dict(variables)}
        try:
            self._client.submit_job(entrypoint=command, submission_id=job, runtime_env=runtime_env)
        except (OSError, RuntimeError) as error:
            raise RunError(f"The cluster did not take the job: {redact(error)}") from None

    def state(self, job: str) -> JobState:
        info = self._ask(self._client.get_job_info, job)
        code = {"SUCCEEDED": 0, "STOPPED": 130}.get(info.status.value)
        if info.status.value == "FAILED":
            code = info.driver_exit_code if (info.driver_exit_code or 0) > 0 else 1
        message = (info.message or "").partition(", last available logs")[0]
        return JobState(
            job=job,
            status=info.status.value,
            command=info.entrypoint,
            exit_code=code,
            progress="",
            message=message,
        )

    def all(self) -> list[Record]:
        """Oldest first."""
        found = self._ask(lambda _: self._client.list_jobs(), "")
        return [
            {
                "job": each.submission_id,
                "state": each.status.value.lower(),
                "command": redact(each.entrypoint).rpartition(f"{JOB_MODULE} ")[2],
                "changed": (each.end_time or each.start_time or 0) / 1000,
            }
            for each in sorted(found, key=lambda each: each.start_time or 0)
            if each.submission_id and not each.submission_id.startswith(_PROBE)
        ]

    def sees(self, path: str) -> bool:
        """Whether the node that runs jobs has this path."""
        job, command = f"{_PROBE}{secrets.token_hex(6)}", shlex.join(["test", "-e", path])
        self._ask(lambda _: self._client.submit_job(entrypoint=command, submission_id=job), job)
        while (code := self.state(job)["exit_code"]) is None:
            time.sleep(0.2)
        return code == 0

    def log(self, job: str) -> str:
        return str(self._ask(self._client.get_job_logs, job))

    def follow(self, job: str) -> Iterator[str]:
        """The log from its start, in pieces, until the job ends."""
        seen, ended = 0, False
        while not ended:
            ended = self.state(job)["exit_code"] is not None
            if len(log := self.log(job)) > seen:
                yield log[seen:]
                seen = len(log)
            time.sleep(0 if ended else 1 + seen / _LOG_CHARACTERS_A_SECOND)

    def stop(self, job: str) -> None:
        self._ask(self._client.stop_job, job)

    def _ask[T](self, request: Callable[[str], T], job: str) -> T:
        try:
            return retry(lambda: request(job), "The Jobs server", _may_pass)
        except RuntimeError as error:
            if "status code 404" in str(error):
                raise UserError(f"The cluster has no job '{job}'.") from None
            raise RunError(redact(error)) from None


def _may_pass(error: Exception) -> bool:
    status = re.search(r"status code (\d+)", str(error))
    return is_passing(int(status[1])) if status else isinstance(error, requests.RequestException)
