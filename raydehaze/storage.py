"""One way to reach files, in a local folder or under an `s3://` prefix."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from raydehaze.errors import UserError

MANIFEST = "manifest.json"
_S3 = "s3://"
_S3_ADVICE = {
    ("NO_SUCH_BUCKET",): "the bucket does not exist. Check its name, or create it",
    ("ACCESS_DENIED", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH", "HTTP status 403"): (
        "the credentials were refused. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    ),
    ("NETWORK_CONNECTION",): "the server did not answer. Check AWS_ENDPOINT_URL and the network",
}


@dataclass(frozen=True, order=True)
class FileEntry:
    name: str  # Relative to the folder that was listed, with forward slashes.
    size: int
    modified_ns: int


@dataclass(frozen=True)
class Location:
    """A file or folder. It holds no client and no credential, so it can travel and be logged."""

    uri: str

    @classmethod
    def of(cls, text: str | os.PathLike[str]) -> Location:
        text = os.fspath(text)
        scheme, separator, rest = text.partition("://")
        if not text:
            raise UserError("A path is empty. Give a folder or an s3:// prefix.")
        if not separator or scheme == "file":
            return cls(str(Path(rest or text).expanduser().resolve()))
        if scheme.lower() != "s3":
            raise UserError(f"{scheme}:// is not supported. Give a folder or an s3:// prefix.")
        if not re.fullmatch(r"[\w.-]+", rest.partition("/")[0]):
            raise UserError(
                "Write S3 locations as s3://BUCKET/PREFIX. Credentials and the server's address "
                "come from the AWS_* environment variables only."
            )
        return cls(_S3 + "/".join(part for part in rest.split("/") if part))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.uri.rstrip('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith(_S3)

    @property
    def path(self) -> str:
        return self.uri.removeprefix(_S3)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return Location(self.uri.rpartition("/")[0] or "/")

    @property
    def filesystem(self) -> fs.FileSystem:
        if self.is_local:
            return fs.LocalFileSystem()
        return _s3(self.path.partition("/")[0], os.environ.get("AWS_ENDPOINT_URL"))

    def holds(self, other: Location) -> bool:
        """Whether `other` is this location or lies beneath it."""
        return (other / "").uri.startswith((self / "").uri)

    def identity(self) -> object:
        """Equal for two names of one file, through links or letter case."""
        if self.is_local and os.path.exists(self.path):
            status = os.stat(self.path)
            return status.st_dev, status.st_ino
        return self.uri

    def is_file(self) -> bool:
        with self._explained():
            return bool(self.filesystem.get_file_info(self.path).is_file)

    def files(self) -> list[FileEntry]:
        """Every file beneath this folder, sorted; none if there is no such folder."""
        with self._explained():
            selector = fs.FileSelector(self.path, allow_not_found=self.is_local, recursive=True)
            try:
                found = self.filesystem.get_file_info(selector)
            except FileNotFoundError as error:
                if "NO_SUCH_BUCKET" in str(error):
                    raise
                found = []
        start = len((self / "").path)
        return sorted(
            FileEntry(info.path[start:], info.size, info.mtime_ns) for info in found if info.is_file
        )

    def stamp(self) -> str:
        """Changes whenever the file, or any visible file beneath the folder, does."""
        if not self.is_file():
            return digest([file for file in self.files() if "/." not in f"/{file.name}"])
        info = self.filesystem.get_file_info(self.path)
        return digest([info.size, info.mtime_ns])

    def open(self) -> pa.NativeFile:
        with self._explained():
            return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        with self._explained(), self.open() as file:
            return bytes(file.read())

    def write(self, data: bytes | memoryview | pa.Buffer) -> None:
        """Write the whole file or nothing. S3 does that by itself."""
        with self._explained():
            if not self.is_local:
                with self.filesystem.open_output_stream(self.path, compression=None) as stream:
                    stream.write(data)
                return
            final = Path(self.path)
            final.parent.mkdir(parents=True, exist_ok=True)
            partial = final.with_name(f".{uuid.uuid4().hex}.partial")
            try:
                partial.write_bytes(data)
                partial.replace(final)
            finally:
                partial.unlink(missing_ok=True)

    def read_json(self) -> Any:
        try:
            return json.loads(self.read())
        except (json.JSONDecodeError, UnicodeError) as error:
            raise UserError(f"{self} is damaged: {error}.") from None

    def write_json(self, values: Any) -> None:
        self.write(json.dumps(values, indent=2).encode())

    def delete(self) -> None:
        """Remove this file or folder, if it is there. A folder's manifest goes first."""
        with self._explained():
            info = self.filesystem.get_file_info(self.path)
            if info.is_file:
                self.filesystem.delete_file(self.path)
            elif info.type == fs.FileType.Directory:
                (self / MANIFEST).delete()
                self.filesystem.delete_dir(self.path)

    def check_writable(self) -> None:
        (self / ".probe").files()  # A listing tells a missing bucket from a refusal.
        with self.marker():
            pass

    @contextmanager
    def marker(self) -> Iterator[Location]:
        """An empty file in this folder, for as long as the block runs."""
        marker = self / f".probe-{uuid.uuid4().hex}"
        marker.write(b"")
        try:
            yield marker
        finally:
            marker.delete()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            advice = (
                text for codes, text in _S3_ADVICE.items() if any(c in str(error) for c in codes)
            )
            raise UserError(f"Cannot use {self}: {next(advice, error)}.") from None


@functools.cache
def _s3(bucket: str, endpoint: str | None) -> fs.FileSystem:
    if endpoint:
        region = os.environ.get("AWS_REGION", os.environ.get("AWS_DEFAULT_REGION", "us-east-1"))
        return fs.S3FileSystem(endpoint_override=endpoint, region=region, connect_timeout=3)
    return fs.FileSystem.from_uri(_S3 + bucket)[0]


def home() -> Location:
    """Where state lives when nothing else is named."""
    location = Location.of(os.environ.get("RAYDEHAZE_HOME") or ".raydehaze")
    if not location.is_local:
        raise UserError("RAYDEHAZE_HOME must be a local folder. For S3, set run.storage.")
    return location


def digest(values: Any) -> str:
    """A short, stable hash of anything that JSON or `repr` can spell."""
    text = json.dumps(values, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def write_manifest(folder: Location, kind: str, version: int, **fields: Any) -> None:
    """Mark a folder as complete. Call it after every other file is written."""
    (folder / MANIFEST).write_json({"kind": kind, "format": version, **fields})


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
    if manifest.get("format") != version:
        raise UserError(
            f"{folder} is a {kind} of format {manifest.get('format')}, and this release reads "
            f"format {version}. Upgrade raydehaze."
        )
    return manifest
