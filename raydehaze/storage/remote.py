"""The object stores' fsspec clients, and what their failures mean."""

import asyncio
import functools
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import fsspec

from raydehaze.extras import import_extra
from raydehaze.storage.retry import causes, is_passing, retry
from raydehaze.storage.waiting import REQUESTS_AT_ONCE, waiting


@dataclass(frozen=True)
class Store:
    name: str
    address: str  # The variable that names its server.
    credentials: str


STORES = {
    "s3": Store("S3", "AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID and its secret, or AWS_PROFILE"),
    "gs": Store("Cloud Storage", "STORAGE_EMULATOR_HOST", "GOOGLE_APPLICATION_CREDENTIALS"),
    "az": Store("Blob Storage", "AZURE_STORAGE_CONNECTION_STRING", "the AZURE_STORAGE_* variables"),
}
_EXTRAS = {"gs": "gcsfs", "az": "adlfs"}
# The clients have no errors in common, but all of them speak HTTP through aiohttp.
_SILENCE = {"ClientConnectionError", "ClientPayloadError", "IncompleteReadError", "TimeoutError"}
_UNTRUSTED = "SSLCertVerificationError"
# Silence from one of these is an outage. From any other, it is most likely a wrong address.
_servers_that_work: set[tuple[str, str | None]] = set()


_connecting = threading.Lock()


def _server(scheme: str) -> tuple[str, str | None]:
    return scheme, os.environ.get(STORES[scheme].address)


def filesystem(scheme: str) -> Any:
    with _connecting:
        return _filesystem(*_server(scheme))


@functools.cache
def _filesystem(scheme: str, address: str | None) -> Any:
    # A cached listing would miss what other processes write.
    options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
    if scheme in _EXTRAS:
        import_extra(_EXTRAS[scheme], scheme)
        # adlfs closes its client at exit, when fsspec's own loop may have stopped.
        threading.Thread(target=(loop := asyncio.new_event_loop()).run_forever, daemon=True).start()
        return fsspec.filesystem(scheme, loop=loop, **options)
    import botocore.session  # Local files must not need it.

    # `retry` waits out an outage, so the client's own retries would only delay a clear error.
    settings = {"connect_timeout": 3, "retries": {"total_max_attempts": 1}}
    settings["max_pool_connections"] = 2 * REQUESTS_AT_ONCE
    settings["signature_version"] = "s3v4"  # Signed URLs would otherwise use one that is retired.
    is_public = botocore.session.get_session().get_credentials() is None
    if region := os.environ.get("AWS_REGION"):  # botocore reads only AWS_DEFAULT_REGION.
        options["client_kwargs"] = {"region_name": region}
    client = fsspec.filesystem(scheme, anon=is_public, config_kwargs=settings, **options)
    client.retries = 2
    return client


def expect_outages() -> None:
    """For a worker: its driver has seen that the servers work."""
    _servers_that_work.update(map(_server, STORES))


def call[T](scheme: str, operation: Callable[[], T]) -> T:
    def may_pass(error: Exception) -> bool:
        is_known = _server(scheme) in _servers_that_work
        return is_known and (_is_silence(error) or is_passing(http_status(error)))

    try:
        with waiting():
            result = retry(operation, STORES[scheme].name, may_pass)
    except PermissionError:
        _filesystem.cache_clear()  # So that credentials which are set later are found.
        raise
    _servers_that_work.add(_server(scheme))
    return result


def advice(scheme: str, error: Exception) -> str:
    store = STORES[scheme]
    if _UNTRUSTED in _kinds(error):
        return "its certificate is not trusted. For S3, name its authority in AWS_CA_BUNDLE"
    if _is_silence(error):
        return f"the server did not answer. Check {store.address} and the network"
    if isinstance(error, PermissionError) or http_status(error) in (401, 403):
        return f"the credentials were refused. Check {store.credentials}"
    if lacks_bucket(error):
        return "the bucket does not exist. Check its name, or create it"
    return "there is no such file" if isinstance(error, FileNotFoundError) else str(error)


def lacks_bucket(error: Exception) -> bool:
    return any(code in str(e) for e in causes(error) for code in ("NoSuchBucket", "ContainerNotF"))


def _kinds(error: Exception) -> set[str]:
    return {kind.__name__ for each in causes(error) for kind in type(each).__mro__}


def _is_silence(error: Exception) -> bool:
    return bool(_kinds(error) & _SILENCE) and _UNTRUSTED not in _kinds(error)


def http_status(error: Exception) -> int:
    """Its HTTP status, as botocore, Azure's client or gcsfs gives it, or else 0."""
    for each in causes(error):
        if isinstance(response := getattr(each, "response", None), dict):
            return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
        if isinstance(status := getattr(each, "status_code", getattr(each, "code", None)), int):
            return status
    return 0
