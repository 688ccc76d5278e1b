"""How much of the ideal rate workers on separate hosts keep, with 256x256 crops from S3.

Run it under `unshare -rn`, with loopback up and `minio` on the PATH. The hosts share these cores.
"""

import argparse
import os
import signal
import sys
from pathlib import Path

from hosts import Hosts
from rows import HEADER, at_least
from throughput import steps_a_second
from timing import fresh_home, verb

WORKERS, SECONDS, WARM_UP_STEPS, STEPS = 4, 0.1, 400, 800
SHARDS = "s3://raydehaze/shards"


def percent_of_ideal(batch: int) -> float:
    network = f"model.target={Path(__file__).with_name('sleeper.py')}:Sleeper"
    settings = f"""
        model.args.seconds={SECONDS} loss.ssim=0 data.uri={SHARDS} data.crop=256 data.zoom=1
        data.working_size=null data.jitter=0 data.synthetic_share=0 data.clear_share=0
        train.steps={STEPS} train.validate_every={STEPS} train.batch_size={batch}
        cluster.workers={WORKERS} cluster.cpus_per_worker=1
        run.storage=s3://raydehaze/runs run.register=null
    """
    result, _ = verb("submit", "--", "train", "custom", network, *settings.split())
    return 100 * SECONDS * steps_a_second(result["run_id"], WARM_UP_STEPS, STEPS)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    pairs = parser.parse_args().pairs
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the hosts end too.
    with fresh_home() as scratch, Hosts(scratch / "hosts", WORKERS) as hosts:
        hosts.start_s3()
        hosts.start_mlflow()
        os.environ |= hosts.environment | {"RAY_ADDRESS": ""}
        verb("prepare", pairs, "--out", SHARDS)
        os.environ |= hosts.environment
        for name in hosts.names:
            hosts.start_ray(name)
        print(HEADER)
        met = [at_least(f"A batch of {n}", percent_of_ideal(n), 85, "%") for n in (4, 16)]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
