"""One way to reach files, in a local folder or an object store, on fsspec."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Buffer, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import fsspec

from raydehaze.environment import is_job
from raydehaze.errors import RunError, UserError, abridge, redact
from raydehaze.storage import remote
from raydehaze.storage.listing import Info, find, followed, unless_missing, walk

MANIFEST = "manifest.json"
_PARTIAL = re.compile(r"/\.[0-9a-f]{32}\.partial[^/]*$")
_READ_AHEAD = 4 << 20
_LOCAL = fsspec.filesystem("file")
_TIME_KEYS = ("LastModified", "last_modified", "mtime")  # Of S3, Azure and Google.


class DamagedError(UserError):
    """A stored file is not what was written."""


@dataclass(frozen=True, order=True)
class FileEntry:
    name: str  # Relative to the folder that was listed, with forward slashes.
    size: int
    modified_ns: int
    # Differs too for a file that was replaced by one of the same size and time.
    version: str = field(default="", repr=False)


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
            path = Path(rest or text).expanduser()
            # Caches link a name to a blob that has no ending, and the ending tells the kind.
            is_blob = path.is_file() and path.resolve().suffix != path.suffix
            return cls(str(path.parent.resolve() / path.name if is_blob else path.resolve()))
        if (scheme := scheme.lower()) not in remote.STORES:
            raise UserError(
                f"{scheme}:// is not supported. Give a folder, or an s3://, gs:// or az:// prefix."
            )
        if not re.fullmatch(r"[\w.-]+", rest.partition("/")[0]):
            raise UserError(
                f"Write the location as {scheme}://BUCKET/PREFIX. Credentials and the server's "
                "address come from the environment only."
            )
        return cls(f"{scheme}://" + "/".join(part for part in rest.split("/") if part))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.uri.rstrip('/')}/{name}")

    @property
    def scheme(self) -> str:
        """Empty for a local path."""
        return self.uri[:2] if self.uri[2:5] == "://" else ""

    @property
    def is_local(self) -> bool:
        return not self.scheme

    @property
    def path(self) -> str:
        return self.uri if self.is_local else self.uri[5:]

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return Path(self.name).stem

    @property
    def parent(self) -> Location:
        return Location(self.uri.rpartition("/")[0] or "/")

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
        return self._info().get("type") == "file"

    def exists(self) -> bool:
        return bool(self._info())

    def entry(self) -> FileEntry:
        return self._entry(self.name, self._do(lambda fs: fs.info(self.path)))

    def files(self) -> list[FileEntry]:
        """Every file beneath this folder, sorted; none if there is no such folder."""
        found = self._list(walk if self.is_local else find)
        return sorted(
            each for each in found if each.size >= 0 and not _PARTIAL.search(f"/{each.name}")
        )

    def children(self) -> list[FileEntry]:
        """What lies directly in this folder. A folder's size is -1."""
        # For a missing prefix, s3fs would list its whole parent.
        return self._list(lambda fs, path: fs.ls(path, detail=True)) if self.exists() else []

    def stamp(self) -> str:
        """Changes whenever the file, or any visible file beneath the folder, does."""
        if (info := self._info()).get("type") == "file":
            return digest([(entry := self._entry(self.name, info)).size, entry.modified_ns])
        return digest([file for file in self.files() if not is_hidden(file.name)])

    def read(self) -> bytes:
        # Otherwise s3fs first asks for the size, to see whether to read it in parts.
        options = {"max_concurrency": 1} if self.scheme == "s3" else {}
        return bytes(self._do(lambda fs: fs.cat_file(self.path, **options)))

    def read_range(self, offset: int, length: int) -> bytes:
        if self.scheme == "s3":
            from raydehaze.storage.signed_reads import read_range  # Only S3 needs urllib3.

            return self._do(lambda fs: read_range(fs, self.path, offset, offset + length))
        return bytes(self._do(lambda fs: fs.cat_file(self.path, start=offset, end=offset + length)))

    def open(self) -> IO[bytes]:
        """For a file too large to hold."""
        return io.BufferedReader(_RangeReader(self.read_range, self.entry().size), _READ_AHEAD)

    def write(self, data: Buffer) -> None:
        """Write the whole file or nothing. An object store does that by itself."""
        if self.is_local:
            self._do(lambda fs: self._replace(data))
        else:
            self._do(lambda fs: fs.pipe_file(self.path, bytes(data)))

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
                self._do(lambda fs: fs.put_file(str(partial), self.path))
        finally:
            partial.unlink(missing_ok=True)

    def read_text(self) -> str:
        return decode_text(self.read())

    def read_json(self) -> Any:
        try:
            return json.loads(self.read())
        except (json.JSONDecodeError, UnicodeError) as error:
            raise DamagedError(f"{self} is damaged: {error}.") from None

    def write_json(self, values: Any) -> None:
        self.write(json.dumps(values, indent=2).encode())

    def delete(self) -> None:
        """Remove this file or folder, if it is there. A folder's manifest goes first."""
        kind = self._info().get("type")
        if kind == "file" or (self.is_local and os.path.islink(self.path)):
            self._do(lambda fs: fs.rm_file(self.path))
        elif kind:
            (self / MANIFEST).delete()
            self._do(self._remove_folder)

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
            marker._do(lambda fs: fs.rm_file(marker.path))

    def _info(self) -> Info:
        """Empty if nothing is there."""
        if self.is_local and not os.path.exists(self.path):  # Also where a parent is a file.
            return {}
        return self._do(lambda fs: unless_missing(lambda: followed(fs, fs.info(self.path)), {}))

    def _list(self, listing: Callable[[Any, str], Iterable[Info]]) -> list[FileEntry]:
        def entries(fs: Any) -> list[FileEntry]:
            found = ((info["name"].rstrip("/"), info) for info in listing(fs, self.path))
            named = [(name.removeprefix(start), i) for name, i in found if name.startswith(start)]
            return [self._entry(name, info) for name, info in named]

        start = (self / "").path
        return self._do(lambda fs: unless_missing(lambda: entries(fs), []))

    def _entry(self, name: str, info: Info) -> FileEntry:
        if self.is_local:
            with suppress(FileNotFoundError):  # A broken link, or a file that has just gone.
                status = os.stat(info["name"])  # fsspec's own times are rounded.
                if stat.S_ISREG(status.st_mode):
                    return FileEntry(
                        name, status.st_size, status.st_mtime_ns, str(status.st_ctime_ns)
                    )
        elif info["type"] == "file" and not info["name"].endswith("/"):
            modified = next(info[key] for key in _TIME_KEYS if key in info)
            tag = str(info.get("ETag", info.get("etag"))).strip('"')
            return FileEntry(name, info["size"], round(modified.timestamp() * 1e3) * 10**6, tag)
        return FileEntry(name, -1, 0)

    def _replace(self, data: Buffer) -> None:
        with self.staged() as partial:
            partial.write_bytes(data)

    def _remove_folder(self, fs: Any) -> None:
        if self.is_local:
            shutil.rmtree(self.path)
        else:  # One by one, because `rm` reads *, ? and [ in a name as a pattern.
            for name in fs.find(self.path):
                fs.rm_file(name)

    def _do[T](self, operation: Callable[[Any], T]) -> T:
        try:
            if self.is_local:
                return operation(_LOCAL)
            return remote.call(self.scheme, lambda: operation(remote.filesystem(self.scheme)))
        except (RunError, UserError):
            raise
        except Exception as error:  # Each client has its own kinds.
            reason = error if self.is_local else remote.advice(self.scheme, error)
            raise UserError(f"Cannot use {self}: {redact(reason)}.") from None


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
        length = min(len(buffer), self._size - self._place)
        data = self._read(self._place, length) if length > 0 else b""
        buffer[: len(data)] = data
        self._place += len(data)
        return len(data)


def decode_text(data: bytes) -> str:
    """Text that a person saved, perhaps with a spreadsheet or an editor on Windows."""
    import charset_normalizer  # Loading a bundle must not need it.

    encodings = ["utf_8", "utf_16", "cp1252"]
    return str(
        charset_normalizer.from_bytes(data, threshold=9, cp_isolation=encodings).best() or ""
    )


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
    if not is_job():
        return False
    mount = next(folder for folder in (path, *path.parents) if folder.is_mount())
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and mount == Path("/")
    return in_pod or "runtime_resources" in path.parts


def digest(values: Any) -> str:
    """A short, stable hash of anything that JSON or `repr` can spell."""
    text = json.dumps(values, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
