"""Fetches a task's remote files side by side, so that the store's delay is paid once."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from raydehaze.data.sources import SourceFile
from raydehaze.storage.waiting import REQUESTS_AT_ONCE, waiting

_MOST_BYTES_AHEAD = 16 << 20
_pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)


class ReadAhead:
    def __init__(self, files: Mapping[str, SourceFile], order: Iterable[str]) -> None:
        self._files, self._bytes = files, 0
        self._coming = OrderedDict.fromkeys(n for n in order if not files[n].location.is_local)
        self._fetches: dict[str, Future[bytes]] = {}

    def read(self, name: str) -> bytes:
        while (
            self._coming
            and self._bytes < _MOST_BYTES_AHEAD
            and len(self._fetches) < REQUESTS_AT_ONCE
        ):
            coming, _ = self._coming.popitem(last=False)
            self._fetches[coming] = _pool.submit(self._files[coming].location.read)
            self._bytes += self._files[coming].size
        if (fetch := self._fetches.pop(name, None)) is None:
            self._coming.pop(name, None)
            return self._files[name].location.read()
        self._bytes -= self._files[name].size
        if fetch.done():
            return fetch.result()
        with waiting():
            return fetch.result()

    def skip(self, names: Iterable[str]) -> None:
        """Those of a pair that failed would otherwise take up the room for good."""
        for name in names:
            self._coming.pop(name, None)
            if self._fetches.pop(name, None):
                self._bytes -= self._files[name].size
