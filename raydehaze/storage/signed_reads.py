"""Reads ranges of an S3 file through a URL that s3fs has signed.

The feed makes hundreds of requests a second, and botocore's work on each slows it by a third.
"""

import functools
import os
import time
import urllib.request
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import urllib3

from raydehaze.storage.waiting import REQUESTS_AT_ONCE

_SECONDS = 300  # That one URL is used for.


class _SignedFile:
    def __init__(self, fs: Any, path: str) -> None:
        has_proxy = urllib.request.getproxies().keys() & {"http", "https"}
        self.url: str | None = None if has_proxy else fs.sign(path, 2 * _SECONDS)


@functools.lru_cache(4096)
def _signed(fs: Any, path: str, period: float) -> _SignedFile:
    return _SignedFile(fs, path)


@functools.cache
def _pool(authority: str | None) -> urllib3.PoolManager:
    timeout = urllib3.Timeout(connect=3, read=15)
    return urllib3.PoolManager(
        maxsize=REQUESTS_AT_ONCE, ca_certs=authority, retries=False, timeout=timeout
    )


def read_range(fs: Any, path: str, start: int, end: int) -> bytes:
    file = _signed(fs, path, time.monotonic() // _SECONDS)
    if url := file.url:
        with suppress(urllib3.exceptions.HTTPError):
            headers = {"Range": f"bytes={start}-{end - 1}"}
            pool = _pool(os.environ.get("AWS_CA_BUNDLE"))
            answer = pool.request("GET", url, headers=headers, decode_content=False)
            if answer.status == HTTPStatus.PARTIAL_CONTENT:
                return answer.data
        file.url = None  # s3fs can follow a bucket to its region, and name what is wrong.
    return bytes(fs.cat_file(path, start=start, end=end))
