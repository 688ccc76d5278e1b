"""What `RAY_ADDRESS` means: a cluster to join, or a Jobs server, which only `submit` uses."""

import os


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS", "")
    return (
        None if address in ("", "local") or address.startswith(("http://", "https://")) else address
    )


def jobs_address() -> str | None:
    named = (os.environ.get(name, "") for name in ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"))
    return next((address for address in named if "://" in address), None)
