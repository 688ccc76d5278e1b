"""Finds the tracking store: `MLFLOW_TRACKING_URI`, or SQLite under the home folder."""

import functools
import os
import re
import shlex
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow
import requests
from botocore.exceptions import ConnectionError as S3ConnectionError
from botocore.exceptions import HTTPClientError
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from raydehaze.environment import environment
from raydehaze.errors import UserError, redact
from raydehaze.storage.location import home, vanishes_with_job
from raydehaze.storage.remote import http_status
from raydehaze.storage.retry import is_passing, retry

_LOCAL_UI = "http://127.0.0.1:5000"


class _RetryingClient:
    """Repeats any call while the server, or the storage behind it, is away."""

    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            method = functools.partial(getattr(self._client, name), *arguments, **options)
            try:
                return retry(method, "MLflow", _may_pass)
            except (MlflowException, requests.HTTPError) as error:
                _refuse_if_denied(error)
                raise

        return call


def _status(error: Exception) -> int:
    """A call that never reached the server counts as a 500."""
    if isinstance(error, MlflowException):
        # MLflow has no code of its own for some, such as a proxy's 413, and calls them 500.
        stated = re.search(r"failed with error code (\d+)", error.message)
        return int(stated[1] if stated else error.get_http_status_code())
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return int(error.response.status_code)
    is_silence = isinstance(error, requests.RequestException | HTTPClientError | S3ConnectionError)
    return 500 if is_silence else http_status(error)  # That of the artifacts' own store.


def _may_pass(error: Exception) -> bool:
    if _is_default():
        return "database is locked" in str(error)
    # A proxy answers so while the server behind it restarts.
    return is_passing(_status(error)) or getattr(error, "error_code", "") == "ENDPOINT_NOT_FOUND"


def _refuse_if_denied(error: Exception) -> None:
    if (status := _status(error)) in (401, 403):
        raise UserError(
            f"MLflow at {redact(tracking_uri())} refused access ({status}). Check "
            "MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD. "
            f"It said: {textwrap.shorten(redact(error), 200)}"
        ) from None


def _database() -> Path:
    return Path(home().path) / "mlflow.db"


def _is_default() -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI")


def tracking_uri() -> str:
    return f"sqlite:///{_database()}" if _is_default() else os.environ["MLFLOW_TRACKING_URI"]


def check_registry() -> None:
    registry = "" if _is_default() else os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri()
    if registry.startswith(("databricks", "uc:")):
        raise UserError(
            "Models cannot be registered in Databricks or Unity Catalog, which want other names "
            "and signatures. Set MLFLOW_TRACKING_URI to another server, or run.register=null."
        )


def ui_command() -> str:
    """The address of the MLflow pages, or the command that serves them."""
    if (uri := redact(tracking_uri())).startswith("http"):
        return uri
    return _command("ui", "--backend-store-uri", uri)


def _command(*arguments: str) -> str:
    program = Path(sys.executable).with_name("mlflow")
    return shlex.join([str(program) if program.exists() else "mlflow", *arguments])


def run_link(experiment: str, run_id: str) -> str:
    server = uri if (uri := redact(tracking_uri())).startswith("http") else _LOCAL_UI
    return f"{server.rstrip('/')}/#/experiments/{experiment}/runs/{run_id}"


def serving_hint() -> str:
    """What a link needs where there is no server."""
    return "" if tracking_uri().startswith("http") else f" (once you run: {ui_command()})"


def has_store() -> bool:
    return not _is_default() or _database().exists()


def _new_client(uri: str, registry: str | None = None) -> MlflowClient:
    try:
        return MlflowClient(uri, registry)
    except MlflowException as error:
        if "out-of-date database schema" not in error.message:
            raise
        raise UserError(
            f"The MLflow database is not of this MLflow's version, {mlflow.__version__}. If it is "
            f"older, back it up and run: {_command('db', 'upgrade', redact(uri))}"
        ) from None


def open_client(create: bool = True) -> MlflowClient:
    """A client whose store has answered."""
    uri = tracking_uri()
    if _is_default():
        if not create and not _database().exists():
            raise UserError(
                f"There is no registry at {_database()}. Set RAYDEHAZE_HOME or "
                "MLFLOW_TRACKING_URI to where the model was registered."
            )
        if vanishes_with_job(_database()):
            raise UserError(
                f"MLflow's records would be in {_database()}, which is deleted when this Ray job "
                "ends. Set MLFLOW_TRACKING_URI there, or RAYDEHAZE_HOME to a lasting folder."
            )
        _database().parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{_database()}.lock"):  # Two first uses would collide in migrations.
            return _RetryingClient(_new_client(uri, uri))
    try:
        with environment(MLFLOW_HTTP_REQUEST_MAX_RETRIES="1", MLFLOW_HTTP_REQUEST_TIMEOUT="10"):
            client = _new_client(uri)
            client.search_experiments(max_results=1)
    except MlflowException as error:
        _refuse_if_denied(error)
        message = f"MLflow at MLFLOW_TRACKING_URI={uri} cannot be used: {error.message}"
        raise UserError(redact(message)) from None
    return _RetryingClient(client)


def experiment_id(client: MlflowClient, name: str) -> str:
    if client.get_experiment_by_name(name) is None:
        artifacts = (_database().parent / "mlflow-artifacts").as_uri() if _is_default() else None
        try:
            client.create_experiment(name, artifacts)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another run may be quicker.
                raise UserError(f"run.experiment={name!r}: {error.message}") from None
    experiment = client.get_experiment_by_name(name)
    if experiment.lifecycle_stage != "active":
        raise UserError(
            f"The MLflow experiment '{name}' was deleted. Restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or give a run another run.experiment."
        )
    return str(experiment.experiment_id)


@contextmanager
def as_global_store() -> Iterator[None]:
    """For the MLflow functions that take no client. The caller's own setting is put back."""
    previous = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    with environment(MLFLOW_TRACKING_URI=(uri := tracking_uri())):  # Setting it also exports it.
        mlflow.set_tracking_uri(uri)
        try:
            yield
        finally:
            mlflow.set_tracking_uri(previous)
