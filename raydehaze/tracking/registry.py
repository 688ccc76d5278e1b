"""Puts bundles into the MLflow model registry, and gets them back."""

import hashlib
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ParamSchema, ParamSpec

from raydehaze.config.code import with_package_renamed
from raydehaze.config.files import copy_package
from raydehaze.errors import UserError, suggest
from raydehaze.evaluation.harm import WORSE_THAN_INPUT, why_useless
from raydehaze.inference.bundle import WEIGHTS, Bundle, copy_bundle, read_bundle_manifest
from raydehaze.storage.location import Location
from raydehaze.tracking.card import model_card
from raydehaze.tracking.store import as_global_store, experiment_id, open_client

_BUNDLE = "artifacts/bundle"
_EXPERIMENT, _REJECTED = "raydehaze-models", "-rejected"
_MODEL_URI = re.compile(r"models:/(?P<name>[^/@]+)(/(?P<version>\d+|latest)|@(?P<alias>[^/@]+))")
# Stated, because MLflow's guess pins local builds such as `+cpu` and misses Pillow.
_REQUIREMENTS = [
    "fsspec>=2024",
    "imagecodecs>=2027.1",
    "mlflow>=3.19,<4",
    "numpy>=2.3",
    "pillow>=13",
    "safetensors>=0.6",
    "tifffile>=2027.1",
    "torch>=2.11",
]


def register(client: MlflowClient, run_id: str | None, bundle: Location, name: str) -> str:
    """Register the bundle with the code that runs it, once per run and name.

    Its files are a logged model of their own, so they outlive the run. A useless model never
    becomes the `latest` in place of a useful one.
    """
    for version in client.search_model_versions(f"run_id = '{run_id}'") if run_id else ():
        if version.name in (name, name + _REJECTED):
            return f"models:/{version.name}/{version.version}"
    manifest = read_bundle_manifest(bundle)
    harm = why_useless(validation := manifest["provenance"].get("validation", {}))
    if harm and _has_a_useful_version(client, name):
        name += _REJECTED
    with tempfile.TemporaryDirectory() as scratch:
        staged, model = Path(scratch, "bundle"), Path(scratch, "model")
        copy_bundle(bundle, Location.of(staged))
        code = _own_copy_of_the_package(Path(scratch))
        parameters = ParamSchema(
            [
                ParamSpec("steps", "long", 0),
                ParamSpec("seed", "long", 0),
                ParamSpec("realtime", "boolean", False),
                ParamSpec("strength", "double", 1.0),
                ParamSpec("format", "string", "png"),
            ]
        )
        with warnings.catch_warnings(action="ignore"), _importable(code):
            mlflow.pyfunc.save_model(
                str(model),
                python_model=str(code / "tracking" / "pyfunc_model.py"),
                code_paths=[str(code)],
                artifacts={"bundle": str(staged)},
                signature=ModelSignature(params=parameters),
                pip_requirements=_REQUIREMENTS
                + Bundle.load(Location.of(staged), trust_code=True).model.requirements(),
            )
        (model / "README.md").write_text(model_card(f"models:/{name}/latest", manifest), "utf-8")
        experiment, title = experiment_id(client, _EXPERIMENT), name.replace(".", "_")
        logged = client.create_logged_model(experiment, title, run_id).model_id
        client.log_model_artifacts(logged, str(model))
        client.finalize_logged_model(logged, "READY")
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    tags = {WORSE_THAN_INPUT: harm} if harm else {}
    tags |= {"network": manifest["network"], "bytes": str((bundle / WEIGHTS).entry().size)}
    tags |= {"psnr": f"{validation['psnr']:.4f}"} if "psnr" in validation else {}
    source = client.get_logged_model(logged).artifact_location
    with as_global_store():  # With no run, MLflow looks the logged model up there.
        version = client.create_model_version(name, source, run_id, tags, model_id=logged).version
    uri = f"models:/{name}/{version}"
    client.update_model_version(name, version, model_card(uri, manifest))
    return uri


def _own_copy_of_the_package(folder: Path) -> Path:
    """Named by its source, or an imported raydehaze or another model's copy would run instead."""
    copy_package(code := folder / "copy")
    shutil.rmtree(code / "starter")
    sources = {path: path.read_bytes() for path in sorted(code.rglob("*.py"))}
    name = f"raydehaze_{hashlib.sha256(b''.join(sources.values())).hexdigest()[:12]}"
    for path, source in sources.items():
        path.write_bytes(with_package_renamed(source, name))
    return code.rename(folder / name)


@contextmanager
def _importable(package: Path) -> Iterator[None]:
    """For MLflow, which runs a model's script as it saves it. The copy is deleted afterwards."""
    paths, modules = list(sys.path), set(sys.modules)
    sys.path.insert(0, str(package.parent))
    try:
        yield
    finally:
        sys.path[:] = paths
        for name in sys.modules.keys() - modules:
            if name.partition(".")[0] == package.name:
                del sys.modules[name]


def _has_a_useful_version(client: MlflowClient, name: str) -> bool:
    found = client.search_model_versions(f"name = '{name}'")
    return any(WORSE_THAN_INPUT not in version.tags for version in found)


def pin(uri: str) -> str:
    """`models:/NAME/VERSION` for what an alias or `latest` names now."""
    if not (parts := _MODEL_URI.fullmatch(uri)):
        raise UserError(f"Write '{uri}' as models:/NAME/VERSION or models:/NAME@ALIAS.")
    client, name = open_client(create=False), parts["name"]
    try:
        model = client.get_registered_model(name)
    except MlflowException:
        known = [each.name for each in client.search_registered_models()]
        hint = suggest(name, known) if known else "The registry is empty."
        raise UserError(f"No model is registered as '{name}'. {hint}") from None
    newest = max((int(each.version) for each in model.latest_versions), default=0)
    version = model.aliases.get(parts["alias"]) if parts["alias"] else parts["version"]
    try:
        found = client.get_model_version(name, newest if version == "latest" else version or 0)
    except MlflowException:
        aliases = ", ".join(model.aliases) or "none"
        raise UserError(
            f"{uri} does not exist. The newest version is models:/{name}/{newest}; "
            f"aliases: {aliases}."
        ) from None
    return f"models:/{name}/{found.version}"


def versions(client: MlflowClient) -> list[dict[str, Any]]:
    """Of every registered model. A version from an earlier release has no size or score."""
    aliases = {model.name: model.aliases for model in _all(client.search_registered_models)}
    return [
        {
            "model": f"models:/{each.name}/{each.version}",
            "state": _state(each),
            "score": float(each.tags["psnr"]) if "psnr" in each.tags else None,
            "bytes": int(each.tags["bytes"]) if "bytes" in each.tags else None,
            "aliases": [
                a for a, v in aliases.get(each.name, {}).items() if str(v) == str(each.version)
            ],
            "changed": each.creation_timestamp / 1000,
        }
        for each in sorted(
            _all(client.search_model_versions), key=lambda v: (v.name, int(v.version))
        )
    ]


def _state(version: Any) -> str:
    if WORSE_THAN_INPUT in version.tags:
        return "worse than input"
    is_in_its_run = bool(version.run_id) and version.run_id in version.source
    return "stored in its run" if is_in_its_run else str(version.status).lower()


def _all(search: Callable[..., Any]) -> Iterator[Any]:
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))


def split_version(pinned: str) -> tuple[str, str]:
    name, version = pinned.removeprefix("models:/").split("/")
    return name, version


def download_bundle(uri: str, folder: Path) -> Location:
    name, version = split_version(pin(uri))
    source = open_client().get_model_version_download_uri(name, version)
    try:
        with as_global_store():
            # A server answers a download of missing files with 500, which is retried for minutes.
            if not mlflow.artifacts.list_artifacts(f"{source}/{_BUNDLE}"):
                raise OSError(f"{source} is empty. `mlflow gc` may have deleted it with its run.")
            path = mlflow.artifacts.download_artifacts(f"{source}/{_BUNDLE}", dst_path=str(folder))
    except (MlflowException, OSError) as error:
        raise UserError(f"{uri} holds no raydehaze bundle that can be read: {error}") from None
    return Location.of(path)
