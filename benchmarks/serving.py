"""200 good and bad requests, from 4 clients at once, to a real `mlflow models serve`."""

import argparse
import base64
import io
import os
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import requests
from PIL import Image

import raydehaze
from raydehaze.data.listing import list_images
from raydehaze.imaging.files import Pixels, decode
from raydehaze.storage.location import Location
from raydehaze.tracking.store import tracking_uri

REQUESTS, CLIENTS = 200, 4
Case = tuple[
    str, Any, list[Pixels] | str
]  # Its kind, its body, and the answer or the error's cause.


def text(file: bytes) -> str:
    return base64.b64encode(file).decode()


def cases(model: str, folder: Location) -> list[Case]:
    dehaze, files = raydehaze.load(model), [(folder / f.name).read() for f in list_images(folder)]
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


def ask(url: str, case: Case) -> tuple[bool, float]:
    _, body, expected = case
    reply = requests.post(f"{url}/invocations", json=body, timeout=120)
    seconds = reply.elapsed.total_seconds()
    if isinstance(expected, str) or not reply.ok:
        return reply.status_code == 400 and isinstance(
            expected, str
        ) and expected in reply.text, seconds
    answers = [
        decode(base64.b64decode(each), "") if isinstance(each, str) else each
        for each in reply.json()["predictions"]
    ]
    return len(answers) == len(expected) and all(map(np.array_equal, answers, expected)), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="models:/NAME/VERSION")
    parser.add_argument("photos", help="A folder of a few hazy photos.")
    parser.add_argument("--venv", type=Path, default=Path(sys.prefix), help="The server's.")
    arguments = parser.parse_args()
    kinds = cases(arguments.model, Location.of(arguments.photos))
    mixed = [kinds[n % len(kinds)] for n in np.random.default_rng(0).permutation(REQUESTS)]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", arguments.model, "-p", str(port)]
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri(), "PYTHONPATH": ""}
    environment["PATH"] = f"{arguments.venv}/bin:{os.environ['PATH']}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen([*command, "--env-manager", "local"], env=environment, cwd="/", **quiet)
    try:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            replies = list(pool.map(ask, [f"http://127.0.0.1:{port}"] * REQUESTS, mixed))
        print(f"{REQUESTS / (time.perf_counter() - start):.1f} requests a second")
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()
    for kind in dict.fromkeys(case[0] for case in kinds):
        rights, seconds = zip(
            *(r for r, case in zip(replies, mixed, strict=True) if case[0] == kind), strict=True
        )
        print(
            f"{kind}: {sum(rights)} of {len(rights)} right, in {statistics.median(seconds):.2f} s"
        )
    sys.exit(not all(right for right, _ in replies))


if __name__ == "__main__":
    main()
