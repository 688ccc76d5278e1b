"""Finds the tracking store: `MLFLOW_TRACKING_URI`, or SQLite under the home folder."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from raydehaze.errors import UserError
from raydehaze.storage import home

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


def _database() -> Path:
    return Path(home().path) / "mlflow.db"


def _is_default() -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI")


def tracking_uri() -> str:
    return f"sqlite:///{_database()}" if _is_default() else os.environ["MLFLOW_TRACKING_URI"]


def without_credentials(text: object) -> str:
    return _CREDENTIALS.sub("", str(text))


def ui_command() -> str:
    """The address of the MLflow pages, or the command that serves them."""
    if (uri := without_credentials(tracking_uri())).startswith("http"):
        return uri
    program = Path(sys.executable).with_name("mlflow")
    return shlex.join(
        [str(program) if program.exists() else "mlflow", "ui", "--backend-store-uri", uri]
    )


def open_client(create: bool = True) -> MlflowClient:
    """A client whose store has answered."""
    uri = tracking_uri()
    if _is_default():
        if not create and not _database().exists():
            raise UserError(
                f"There is no registry at {_database()}. Set RAYDEHAZE_HOME or "
                "MLFLOW_TRACKING_URI to where the model was registered."
            )
        _database().parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{_database()}.lock"):  # Two first uses would collide in migrations.
            return MlflowClient(uri, uri)
    impatient = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
    try:
        with mock.patch.dict(os.environ, impatient):
            client = MlflowClient(uri)
            client.search_experiments(max_results=1)
    except MlflowException as error:
        message = f"MLflow at MLFLOW_TRACKING_URI={uri} cannot be used: {error.message}"
        raise UserError(without_credentials(message)) from None
    return client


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
        raise UserError(f"The MLflow experiment '{name}' was deleted. Set another run.experiment.")
    return str(experiment.experiment_id)


@contextmanager
def as_global_store() -> Iterator[None]:
    """For the MLflow functions that take no client. The caller's own setting is put back."""
    previous = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    with mock.patch.dict(os.environ):  # Setting the URI also exports it.
        mlflow.set_tracking_uri(tracking_uri())
        try:
            yield
        finally:
            mlflow.set_tracking_uri(previous)
