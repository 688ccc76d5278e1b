"""Storage for Ray Train's and Tune's own records, which nothing reads back.

Runs and searches keep their own. Given the real storage, Ray would fail with its every outage.
"""

from typing import Any

from fsspec.implementations.memory import MemoryFileSystem
from pyarrow import fs
from ray.train.v2._internal.constants import VALIDATE_STORAGE_MARKER_FILENAME


class _Handler(fs.FSSpecHandler):
    def get_file_info(self, paths: list[str]) -> list[Any]:
        # Ray looks for this file from every process, to see that the storage is shared.
        if all(path.endswith(VALIDATE_STORAGE_MARKER_FILENAME) for path in paths):
            return [fs.FileInfo(path, fs.FileType.File) for path in paths]
        return list(super().get_file_info(paths))


def scratch_storage() -> dict[str, Any]:
    """Arguments for a `RunConfig`."""
    filesystem = fs.PyFileSystem(_Handler(MemoryFileSystem()))
    return {"storage_path": "/raydehaze", "storage_filesystem": filesystem}
