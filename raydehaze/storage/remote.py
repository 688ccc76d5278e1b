"""The S3 client, and what its failures mean."""

import functools
import os
from collections.abc import Callable

from pyarrow import fs

from raydehaze.storage.retry import retry

_ADVICE = {
    ("NO_SUCH_BUCKET",): "the bucket does not exist. Check its name, or create it",
    ("ACCESS_DENIED", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH", "HTTP status 403"): (
        "the credentials were refused. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    ),
    ("NETWORK_CONNECTION",): "the server did not answer. Check AWS_ENDPOINT_URL and the network",
}
_PASSING = (
    "NETWORK_CONNECTION",
    "SLOW_DOWN",
    "THROTTLING",
    "SERVICE_UNAVAILABLE",
    "INTERNAL_FAILURE",
    "REQUEST_TIMEOUT",
    "HTTP status 5",
)
# Silence from one of these is an outage. From any other, it is most likely a wrong address.
_endpoints_that_work: set[str | None] = set()


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL")


def filesystem(bucket: str) -> fs.FileSystem:
    return _filesystem(bucket, _endpoint())


@functools.cache
def _filesystem(bucket: str, endpoint: str | None) -> fs.FileSystem:
    region = os.environ.get("AWS_REGION", os.environ.get("AWS_DEFAULT_REGION", "us-east-1"))
    return fs.S3FileSystem(
        endpoint_override=endpoint or None,
        region=region if endpoint else fs.resolve_s3_region(bucket),
        connect_timeout=3,
        allow_delayed_open=True,  # One request for a small file.
    )


def expect_outages() -> None:
    """For a worker: its driver has seen that the server works."""
    _endpoints_that_work.add(_endpoint())


def call[T](operation: Callable[[], T]) -> T:
    def may_pass(error: Exception) -> bool:
        return _endpoint() in _endpoints_that_work and any(code in str(error) for code in _PASSING)

    result = retry(operation, "S3", may_pass)
    expect_outages()
    return result


def advice(error: OSError) -> str:
    known = (text for codes, text in _ADVICE.items() if any(code in str(error) for code in codes))
    return next(known, str(error))
