"""One way to reach files, in a local folder or under an `s3://` prefix."""

from __future__ import annotations

import functools
import hashlib
import io
import json
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pyarrow import fs

from raydehaze.errors import UserError, abridge
from raydehaze.storage import remote

MANIFEST = "manifest.json"
_S3 = "s3://"
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_READ_AHEAD = 4 << 20

type Data = bytes | memoryview | pa.Buffer


class DamagedError(UserError):
    """A stored file is not what was written."""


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
    def stem(self) -> str:
        return Path(self.name).stem

    @property
    def parent(self) -> Location:
        return Location(self.uri.rpartition("/")[0] or "/")

    @property
    def filesystem(self) -> fs.FileSystem:
        if self.is_local:
            return fs.LocalFileSystem()
        return remote.filesystem(self.path.partition("/")[0])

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
        return bool(self._info().is_file)

    def exists(self) -> bool:
        return bool(self._info().type != fs.FileType.NotFound)

    def entry(self) -> FileEntry:
        info = self._info()
        return FileEntry(self.name, info.size, info.mtime_ns)

    def files(self) -> list[FileEntry]:
        """Every file beneath this folder, sorted; none if there is no such folder."""
        start = len((self / "").path)
        return sorted(
            FileEntry(info.path[start:], info.size, info.mtime_ns)
            for info in self._do(self._list)
            if info.is_file and not _PARTIAL.match(info.base_name)
        )

    def children(self) -> list[FileEntry]:
        """What lies directly in this folder. A folder's size is -1."""
        return [
            FileEntry(info.base_name, info.size if info.is_file else -1, info.mtime_ns or 0)
            for info in self._do(lambda: self._list(recursive=False))
        ]

    def stamp(self) -> str:
        """Changes whenever the file, or any visible file beneath the folder, does."""
        if (info := self._info()).is_file:
            return digest([info.size, info.mtime_ns])
        return digest([file for file in self.files() if not is_hidden(file.name)])

    def read(self) -> bytes:
        def whole() -> bytes:
            with self.filesystem.open_input_file(self.path) as file:
                return bytes(file.read())

        return self._do(whole)

    def open(self) -> IO[bytes]:
        """For a file too large to hold."""
        return io.BufferedReader(_RangeReader(self.ranges(), self.entry().size), _READ_AHEAD)

    def ranges(self) -> Callable[[int, int], bytes]:
        """`read(offset, length)` on the file, which stays open."""
        file = self._do(lambda: self.filesystem.open_input_file(self.path))
        return lambda offset, length: self._do(lambda: file.read_at(length, offset))

    def write(self, data: Data) -> None:
        """Write the whole file or nothing. S3 does that by itself."""
        self._do(functools.partial(self._replace if self.is_local else self._upload, data))

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """A hidden local path with this ending, which becomes the file if the block succeeds."""
        folder = Path(self.parent.path if self.is_local else tempfile.gettempdir())
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f".{uuid.uuid4().hex}.partial{Path(self.name).suffix}"
        try:
            yield partial
            if self.is_local:
                partial.replace(self.path)
            else:
                with pa.memory_map(str(partial)) as file:
                    self.write(file.read_buffer())
        finally:
            partial.unlink(missing_ok=True)

    def read_text(self) -> str:
        """Text that a person saved, perhaps with a spreadsheet or an editor on Windows."""
        import charset_normalizer  # Loading a bundle must not need it.

        encodings = ["utf_8", "utf_16", "cp1252"]
        return str(
            charset_normalizer.from_bytes(self.read(), threshold=9, cp_isolation=encodings).best()
            or ""
        )

    def read_json(self) -> Any:
        try:
            return json.loads(self.read())
        except (json.JSONDecodeError, UnicodeError) as error:
            raise DamagedError(f"{self} is damaged: {error}.") from None

    def write_json(self, values: Any) -> None:
        self.write(json.dumps(values, indent=2).encode())

    def delete(self) -> None:
        """Remove this file or folder, if it is there. A folder's manifest goes first."""
        self._do(self._remove)

    def check_writable(self) -> None:
        """Refuse a folder that cannot take results, or cannot keep them."""
        if self.is_local and vanishes_with_job(Path(self.path)):
            raise UserError(
                "The results would be in a folder that is deleted when this Ray job ends. Give "
                f"run.storage or --out an s3:// prefix, or a lasting folder, in place of {self}."
            )
        (self / ".probe").files()  # A listing tells a missing bucket from a refusal.
        with self.marker():
            pass

    def check_holds_only(self, is_own: Callable[[str], bool]) -> None:
        """Refuse a folder in which results would mix with a user's own files."""
        if self.is_file():
            raise UserError(f"{self} is a file. Give a new or empty folder.")
        visible = (file.name for file in self.files() if not is_hidden(file.name))
        if foreign := [name for name in visible if not is_own(name)]:
            raise UserError(
                f"{self} holds other files ({abridge(foreign, 3)}). Give an empty folder."
            )

    @contextmanager
    def marker(self) -> Iterator[Location]:
        """An empty file in this folder, for as long as the block runs."""
        marker = self / f".probe-{uuid.uuid4().hex}"
        marker.write(b"")
        try:
            yield marker
        finally:
            marker.delete()

    def _info(self) -> fs.FileInfo:
        return self._do(lambda: self.filesystem.get_file_info(self.path))

    def _list(self, recursive: bool = True) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path, allow_not_found=self.is_local, recursive=recursive)
        try:
            return list(self.filesystem.get_file_info(selector))
        except FileNotFoundError as error:
            if "NO_SUCH_BUCKET" in str(error):
                raise
            return []

    def _upload(self, data: Data) -> None:
        with self.filesystem.open_output_stream(self.path, compression=None) as stream:
            stream.write(data)

    def _replace(self, data: Data) -> None:
        with self.staged() as partial:
            partial.write_bytes(data)

    def _remove(self) -> None:
        info = self.filesystem.get_file_info(self.path)
        if info.is_file:
            self.filesystem.delete_file(self.path)
        elif info.type == fs.FileType.Directory:
            (self / MANIFEST)._remove()
            self.filesystem.delete_dir(self.path)

    def _do[T](self, operation: Callable[[], T]) -> T:
        try:
            return operation() if self.is_local else remote.call(operation)
        except OSError as error:
            raise UserError(f"Cannot use {self}: {remote.advice(error)}.") from None


class _RangeReader(io.RawIOBase):
    """A file whose every read outlasts an outage."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._place = read, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def readinto(self, buffer: Any) -> int:
        data = self._read(self._place, len(buffer)) if self._place < self._size else b""
        buffer[: len(data)] = data
        self._place += len(data)
        return len(data)


def is_hidden(name: str) -> bool:
    return "/." in f"/{name}"


def home() -> Location:
    """Where state lives when nothing else is named."""
    location = Location.of(os.environ.get("RAYDEHAZE_HOME") or ".raydehaze")
    if not location.is_local:
        raise UserError("RAYDEHAZE_HOME must be a local folder. For S3, set run.storage.")
    return location


def vanishes_with_job(path: Path) -> bool:
    """Whether this is a Ray job, and the path lies in its unpacked files or its pod's own disk."""
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:
        return False
    mount = next(folder for folder in (path, *path.parents) if folder.is_mount())
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and mount == Path("/")
    return in_pod or "runtime_resources" in path.parts


def digest(values: Any) -> str:
    """A short, stable hash of anything that JSON or `repr` can spell."""
    text = json.dumps(values, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
