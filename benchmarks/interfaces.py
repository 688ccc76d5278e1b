"""Seconds to dehaze one image with a registered model, through each interface."""

import argparse
import statistics
import subprocess
import tempfile
from functools import partial

from rows import figure
from skimage import data
from timing import PROGRAM, seconds_of

import raydehaze
from raydehaze.imaging.files import encode
from raydehaze.imaging.resize import resize
from raydehaze.storage.location import Location
from raydehaze.tracking.store import as_global_store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="models:/NAME/VERSION")
    model = parser.parse_args().model
    with as_global_store():
        import mlflow

        served = mlflow.pyfunc.load_model(model)
    loaded = raydehaze.load(model)
    for width, height in [(620, 460), (1920, 1080), (5456, 3632)]:
        image = resize(data.rocket(), height, width)
        with tempfile.TemporaryDirectory() as scratch:
            (file := Location.of(scratch) / "hazy.jpg").write(encode(image, "hazy.jpg"))
            arguments = ["dehaze", model, file.uri, "--out", f"{scratch}/clear.jpg"]
            command = [*PROGRAM, *arguments]
            routes = {
                "Python": partial(loaded, image),
                "the MLflow model": partial(served.predict, image),
                "the command line": partial(
                    subprocess.run, command, check=True, capture_output=True
                ),
            }
            for name, route in routes.items():
                seconds = statistics.median(seconds_of(route, 3))
                figure(f"{width}x{height} through {name}", seconds, " s")


if __name__ == "__main__":
    main()
