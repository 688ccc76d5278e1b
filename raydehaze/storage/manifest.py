"""The file that says what a stored folder holds, in which format, and that it is complete."""

import json
from collections.abc import Buffer, Mapping
from typing import Any

from raydehaze.errors import UserError
from raydehaze.storage.location import MANIFEST, Location


def manifest_file(kind: str, version: int, **fields: Any) -> bytes:
    return json.dumps({"kind": kind, "format": version, **fields}, indent=2).encode()


def write_manifest(folder: Location, kind: str, version: int, **fields: Any) -> None:
    """Mark a folder as complete. Call it after every other file is written."""
    (folder / MANIFEST).write(manifest_file(kind, version, **fields))


def write_files(folder: Location, files: Mapping[str, Buffer]) -> None:
    """In order, with any old manifest gone first."""
    (folder / MANIFEST).delete()
    for name, data in files.items():
        (folder / name).write(data)


def stored_kind(folder: Location) -> str | None:
    """What the folder's manifest says that it holds, if it has one of ours."""
    if not (folder / MANIFEST).is_file():
        return None
    manifest = (folder / MANIFEST).read_json()
    return manifest.get("kind") if isinstance(manifest, dict) else None


def read_manifest(folder: Location, kind: str, version: int) -> dict[str, Any]:
    if stored_kind(folder) != kind:
        raise UserError(f"{folder} holds no complete {kind}: no {MANIFEST} there describes one.")
    manifest: dict[str, Any] = (folder / MANIFEST).read_json()
    if manifest.get("format") not in range(1, version + 1):
        raise UserError(
            f"{folder} is a {kind} of format {manifest.get('format')}, and this release reads "
            f"formats up to {version}. Upgrade raydehaze."
        )
    return manifest
