"""Makes fsspec's file systems answer alike about links, and about what is missing."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from raydehaze.storage import remote

type Info = dict[str, Any]  # fsspec's description of a file or folder.


def unless_missing[T](look: Callable[[], T], otherwise: T) -> T:
    try:
        return look()
    except FileNotFoundError as error:
        if remote.lacks_bucket(error):
            raise
        return otherwise


def followed(fs: Any, info: Info) -> Info:
    return dict(fs.info(os.path.realpath(info["name"]))) if info.get("islink") else info


def find(fs: Any, path: str) -> Iterable[Info]:
    found: dict[str, Info] = fs.find(path, detail=True)
    if isinstance(found, dict) and found:  # For a file, Azure's client gives a list.
        return found.values()
    # `find` does not tell of a missing bucket. For a missing prefix, s3fs's `ls` lists its parent.
    return [fs.info(path)] if "s3" in fs.protocol else list(fs.ls(path, detail=True))


def walk(fs: Any, path: str) -> Iterator[Info]:
    """Unlike `find`, it follows links and does not pass over a folder that it may not read."""
    for info in unless_missing(lambda: fs.ls(path, detail=True), list[Info]()):
        is_folder = info["type"] == "directory" or (info["islink"] and os.path.isdir(info["name"]))
        yield from walk(fs, info["name"]) if is_folder else [info]
