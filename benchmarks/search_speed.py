"""One `tune` command, against the same trials each run in full as a `train` command."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

from timing import verdict

from raydehaze.tracking.store import open_client

TRIALS = 12


def command(*arguments: str) -> tuple[dict[str, Any], float]:
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "raydehaze", *arguments, "--json"], check=True, capture_output=True
    )
    return json.loads(done.stdout), time.perf_counter() - began


def overhead(data: str) -> float:
    """Seconds from one trial's start to the next's, less the trial's own work."""
    settings = ["train.steps=4", "train.validation_images=2", "search.concurrency=1"]
    result, _ = command("tune", "sgdn-losses", data, f"search.trials={TRIALS}", *settings)
    trials, client = result["trials"][1:], open_client()  # The first waits for its process.
    starts = [client.get_run(trial["run_id"]).info.start_time / 1000 for trial in trials]
    return statistics.mean(
        following - start - trial["seconds"]
        for trial, start, following in zip(trials, starts, starts[1:], strict=False)
    )


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("--steps", type=int, default=120, help="Of each trial.")
    parser.add_argument("--home", help="Keep the runs here. It must be new.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RAYDEHAZE_HOME"] = options.home or scratch
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        shards, _ = command("prepare", options.pairs, "--out", f"{scratch}/shards")
        data, steps = f"data.uri={shards['dataset']}", f"train.steps={options.steps}"
        each = overhead(data)
        print(
            f"Overhead: {each:.2f} s a trial, target under 1 s: {'met' if each < 1 else 'MISSED'}"
        )

        search, search_seconds = command(
            "tune", "sgdn-losses", data, steps, f"search.trials={TRIALS}"
        )
        print("| Trial | In the search | PSNR there | PSNR in full |\n|---|---|---|---|")
        scores, seconds = [], 0.0
        for trial in search["trials"]:
            params = [f"{key}={value}" for key, value in trial["params"].items()]
            alone, took = command("train", "sgdn-small", data, steps, "run.register=null", *params)
            scores.append(full := alone["metrics"]["psnr"])
            seconds += took
            print(f"| {trial['number']} | {trial['status']} | {trial['score']:.2f} | {full:.2f} |")
    gap = max(scores) - search["best"]["score"]
    print(f"Behind the best in full: {gap:.2f} dB, target 0.1: {'met' if gap <= 0.1 else 'MISSED'}")
    label = f"Speed ({search_seconds:.0f} s against {seconds:.0f} s)"
    return verdict(label, seconds / search_seconds, 2, "x") and gap <= 0.1 and each < 1


if __name__ == "__main__":
    sys.exit(not main())
