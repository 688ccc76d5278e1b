"""Seconds from a command's launch to its help, to a config's error, and to the first step."""

import argparse
import statistics
import subprocess
import sys
import time

from rows import at_most
from timing import PROGRAM, fresh_home, seconds_of, verb

from raydehaze.tracking.store import open_client


def seconds_to_exit(status: int, *arguments: str) -> float:
    def launch() -> None:
        done = subprocess.run([*PROGRAM, *arguments], capture_output=True, check=False)
        assert done.returncode == status, done.stderr

    return statistics.median(seconds_of(launch, 3))


def seconds_to_first_step(shards: str) -> float:
    """Until the driver hears of it, with no MLflow database to start from."""
    settings = ["train.steps=10", "train.log_every=1", "train.validation_images=1"]
    with fresh_home():
        launched = time.time()
        result, _ = verb(
            "train", "sgdn-small", f"data.uri={shards}", "run.register=null", *settings
        )
        points = open_client().get_metric_history(result["run_id"], "loss/total")
    return min(point.timestamp for point in points) / 1000 - launched


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    with fresh_home() as scratch:
        shards = verb("prepare", parser.parse_args().pairs, "--out", scratch / "shards")[0]
        first = statistics.median(seconds_to_first_step(shards["dataset"]) for _ in range(3))
        met = [
            at_most("`--help`", seconds_to_exit(0, "--help"), 0.3, " s"),
            at_most("A config error", seconds_to_exit(2, "train", "sgdn", "train.step=1"), 2, " s"),
            at_most("The first training step, on prepared data", first, 25, " s"),
        ]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
