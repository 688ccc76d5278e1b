"""Steady training under Ray Train, from S3, against the steps alone on a batch in memory.

MinIO runs on the same cores. `sgdn-small` is the hardest case, because its steps are the shortest.
"""

import argparse
import os
import sys

from rows import at_least
from sandbox import BUCKET, Sandbox
from sgdn_speed import our_step
from timing import Work, fresh_home, race, verb

from raydehaze.networks.configs import load_config
from raydehaze.tracking.store import open_client

PRESET, WARM_UP_STEPS, STEPS = "sgdn-small", 100, 440
STEPS_TIMED_TOGETHER = 20
BATCH = load_config(PRESET).train.batch_size


def some_steps() -> Work:
    step = our_step(BATCH, PRESET)
    return lambda: [step() for _ in range(STEPS_TIMED_TOGETHER)]


def rate_alone() -> float:
    return BATCH * STEPS_TIMED_TOGETHER / race({"alone": some_steps}, 1, 5)["alone"].seconds


def rate_under_ray(pairs: str) -> float:
    """By the clock, after the first pass over the pairs and before the one validation."""
    shards, storage = f"s3://{BUCKET}/shards", f"run.storage=s3://{BUCKET}/runs"
    verb("prepare", pairs, "--out", shards)
    settings = [f"train.steps={STEPS}", f"train.validate_every={STEPS}", "run.register=null"]
    result, _ = verb("train", PRESET, f"data.uri={shards}", storage, *settings)
    return BATCH * steps_a_second(result["run_id"], WARM_UP_STEPS, STEPS)


def steps_a_second(run_id: str, first: int, stop: int) -> float:
    points = open_client().get_metric_history(run_id, "samples_per_second")
    seconds = {each.step: each.timestamp / 1000 for each in points if each.step < stop}
    last = max(seconds)
    return (last - first) / (seconds[last] - seconds[first])


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    pairs = parser.parse_args().pairs
    with fresh_home() as scratch, Sandbox(scratch / "sandbox") as sandbox:
        sandbox.start_s3()
        os.environ |= {k: v for k, v in sandbox.environment.items() if k.startswith("AWS_")}
        before, under_ray, after = rate_alone(), rate_under_ray(pairs), rate_alone()
    alone = (before + after) / 2
    label = f"Ray Train from S3: {under_ray:.1f} samples a second against {alone:.1f} in memory"
    return at_least(label, 100 * under_ray / alone, 90, "%")


if __name__ == "__main__":
    sys.exit(not main())
