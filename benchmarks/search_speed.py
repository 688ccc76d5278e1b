"""One `tune` command, against the same trials each run in full as a `train` command."""

import argparse
import statistics
import sys

from rows import at_least, at_most
from timing import fresh_home, verb

from raydehaze.tracking.store import open_client

TRIALS = 12


def overhead(data: str) -> float:
    """Seconds from one trial's start to the next's, less the trial's own work."""
    settings = ["train.steps=4", "train.validation_images=2", "search.concurrency=1"]
    result, _ = verb("tune", "sgdn-losses", data, f"search.trials={TRIALS}", *settings)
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
    options = parser.parse_args()
    with fresh_home() as scratch:
        shards, _ = verb("prepare", options.pairs, "--out", f"{scratch}/shards")
        data, steps = f"data.uri={shards['dataset']}", f"train.steps={options.steps}"
        met = [at_most("A trial's overhead", overhead(data), 1, " s")]
        search, search_seconds = verb("tune", "sgdn-losses", data, steps, f"search.trials={TRIALS}")
        scores, seconds = [], 0.0
        for trial in search["trials"]:
            params = [f"{key}={value}" for key, value in trial["params"].items()]
            alone, took = verb("train", "sgdn-small", data, steps, "run.register=null", *params)
            scores.append(alone["metrics"]["psnr"])
            seconds += took
    gap = max(scores) - search["best"]["score"]
    label = f"A search of {TRIALS} trials: {search_seconds:.0f} s against {seconds:.0f}"
    met.append(at_least(label, seconds / search_seconds, 2, "x"))
    return at_most("Its best score, behind the best in full", gap, 0.1, " dB") and all(met)


if __name__ == "__main__":
    sys.exit(not main())
