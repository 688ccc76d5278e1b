"""Four clients at once against a real `mlflow models serve`: its speed, and every answer."""

import base64
import contextlib
import io
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil
import requests
from PIL import Image

import raydehaze
from benchmarks.inputs import Options, read_pairs
from benchmarks.measuring import (
    at_least,
    at_most,
    seconds_of,
)
from raydehaze.imaging.files import Pixels, decode, encode
from raydehaze.tracking.store import tracking_uri

REQUESTS, CLIENTS = 200, 4
Case = tuple[
    str, Any, list[Pixels] | str
]  # Its kind, its body, and the answer or the error's cause.


def text(file: bytes) -> str:
    return base64.b64encode(file).decode()


def cases(model: str, files: list[bytes]) -> list[Case]:
    dehaze = raydehaze.load(model)
    clear = [dehaze(decode(file, "")) for file in files]
    Image.new("1", (10_001, 10_000)).save(huge := io.BytesIO(), "PNG")
    small, options = decode(files[0], "")[:37, :53], {"steps": 1, "seed": 7}
    return [
        *(("one file", {"inputs": [text(f)]}, [c]) for f, c in zip(files, clear, strict=True)),
        ("two files", {"inputs": [text(file) for file in files[:2]]}, clear[:2]),
        ("a table", {"dataframe_records": [{"image": text(files[0])}]}, clear[:1]),
        ("numbers", {"inputs": [small.tolist()], "params": options}, [dehaze(small, **options)]),
        ("truncated", {"inputs": [text(files[0][:2000])]}, "truncated"),
        ("no image", {"inputs": [text(b"hello")]}, "not an image"),
        ("no base64", {"inputs": ["?"]}, "not base64"),
        ("too large", {"inputs": [text(huge.getvalue())]}, "100 megapixels"),
        ("a bad seed", {"inputs": [text(files[0])], "params": {"seed": -1}}, "seed"),
        ("no inputs", {"picture": 1}, "inputs"),
    ]


def ask(url: str, case: Case) -> bool:
    _, body, expected = case
    reply = requests.post(f"{url}/invocations", json=body, timeout=120)
    if isinstance(expected, str) or not reply.ok:
        return reply.status_code == 400 and isinstance(expected, str) and expected in reply.text
    answers = [
        decode(base64.b64decode(each), "") if isinstance(each, str) else each
        for each in reply.json()["predictions"]
    ]
    return len(answers) == len(expected) and all(map(np.array_equal, answers, expected))


@contextlib.contextmanager
def served(model: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", model, "-p", str(port), "--env-manager", "local"]
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri(), "PYTHONPATH": ""}
    environment["PATH"] = f"{sys.prefix}/bin:{os.environ['PATH']}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen(command, env=environment, cwd="/", **quiet)
    try:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


def serving(options: Options) -> None:
    model = raydehaze.register(options.model, "served")["model"]
    files = [encode(pair["hazy"], "a.jpg") for pair in read_pairs(options.test)]
    dehaze, many = raydehaze.load(model), [files[n % len(files)] for n in range(REQUESTS)]
    with served(model) as url, ThreadPoolExecutor(CLIENTS) as pool:
        kinds = cases(model, files[:3])
        at_most(
            "Wrong answers to good and bad requests", sum(not ask(url, c) for c in kinds), 0, ""
        )
        for ending in ("jpg", "png"):

            def post(file: bytes, ending: str = ending) -> None:
                body = {"inputs": [text(file)], "params": {"format": ending}}
                requests.post(f"{url}/invocations", json=body, timeout=120).raise_for_status()

            def direct(ending: str = ending) -> None:
                for file in many:
                    encode(dehaze(decode(file, "")), f"a.{ending}")

            [remote], [local] = (
                seconds_of(w, 1, 0) for w in (lambda: list(pool.map(post, many)), direct)
            )
            rates = f"{REQUESTS / remote:.1f} a second against {REQUESTS / local:.1f} in Python"
            at_least(f"Served as {ending}: {rates}", 100 * local / remote, 70, "%")
