"""How much of the ideal rate workers on separate hosts keep, with 256x256 crops from S3.

Run it under `unshare -rn`, with loopback up and `minio` on the PATH. The hosts share these cores.
"""

import argparse
import os
import sys
from pathlib import Path

from hosts import Hosts
from rows import HEADER, at_least, figure
from throughput import steps_a_second
from timing import fresh_home, verb

SECONDS, BATCH_A_WORKER, WARM_UP_STEPS, STEPS = 0.1, 4, 300, 800
SHARDS = "s3://raydehaze/shards"


def percent_of_ideal(workers: int, *others: str) -> float:
    network = f"model.target={Path(__file__).with_name('sleeper.py')}:Sleeper"
    settings = f"""
        model.args.seconds={SECONDS} loss.ssim=0 data.uri={SHARDS} data.crop=256 data.zoom=1
        data.working_size=null data.jitter=0 data.synthetic_share=0 data.clear_share=0
        train.steps={STEPS} train.validate_every={STEPS} train.batch_size={BATCH_A_WORKER * workers}
        cluster.workers={workers} cluster.cpus_per_worker=1
        run.storage=s3://raydehaze/runs run.register=null
    """
    result, _ = verb("submit", "--", "train", "custom", network, *settings.split(), *others)
    return 100 * SECONDS * steps_a_second(result["run_id"], WARM_UP_STEPS, STEPS)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    pairs = parser.parse_args().pairs
    with fresh_home() as scratch, Hosts(scratch / "hosts", 4) as hosts:
        hosts.start_s3()
        hosts.start_mlflow()
        os.environ |= hosts.environment | {"RAY_ADDRESS": ""}
        verb("prepare", pairs, "--out", SHARDS)
        os.environ |= hosts.environment
        for name in hosts.names:
            hosts.start_ray(name)
        print(HEADER)
        met = at_least("4 workers", percent_of_ideal(4), 85, "%")
        figure("4 workers, with no cache", percent_of_ideal(4, "cluster.cache_gb=0"), "%")
        for workers in (2, 1):
            figure(f"{workers} worker(s)", percent_of_ideal(workers), "%")
    return met


if __name__ == "__main__":
    sys.exit(not main())
