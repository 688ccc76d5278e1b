"""Training and searching: the start, the steady rate, several hosts, and a search's verdict."""

import os
import statistics
import subprocess
import time
from pathlib import Path

from hosts import Hosts

import raydehaze
from benchmarks.distant_s3 import ROOT, minio
from benchmarks.inputs import Options
from benchmarks.measuring import (
    PROGRAM,
    Work,
    at_least,
    at_most,
    fresh_home,
    race,
    seconds_of,
    verb,
)
from benchmarks.networks import our_step
from raydehaze.cluster.scope import cluster_scope
from raydehaze.networks.configs import load_config
from raydehaze.tracking.store import open_client

PRESET, WARM_UP_STEPS, STEPS = "sgdn-small", 100, 440
STEPS_TIMED_TOGETHER = 20
BATCH = load_config(PRESET).train.batch_size
TRIALS, TRIAL_STEPS, LUCKY_SEARCHES = 12, 120, 10
WORKERS, STEP_SECONDS = 4, 0.1
STAND_INS = Path(__file__).with_name("stand_ins.py")
PAIRS_ONLY = {"data.synthetic_share": 0, "data.clear_share": 0}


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


def start_up(options: Options) -> None:
    shards = verb("prepare", options.train, "--out", options.scratch / "shards")[0]["dataset"]
    at_most("`--help`", seconds_to_exit(0, "--help"), 0.3, " s")
    at_most("A config error", seconds_to_exit(2, "train", "sgdn", "train.step=1"), 2, " s")
    at_most("The first training step, on prepared data", seconds_to_first_step(shards), 25, " s")


def some_steps() -> Work:
    step = our_step(BATCH, PRESET)
    return lambda: [step() for _ in range(STEPS_TIMED_TOGETHER)]


def rate_alone() -> float:
    return BATCH * STEPS_TIMED_TOGETHER / race({"alone": some_steps}, 1, 5)["alone"].seconds


def rate_under_ray(pairs: Path) -> float:
    """By the clock, after the first pass over the pairs and before the one validation."""
    shards, storage = f"{ROOT}/shards", f"run.storage={ROOT}/runs"
    verb("prepare", pairs, "--out", shards)
    settings = [f"train.steps={STEPS}", f"train.validate_every={STEPS}", "run.register=null"]
    result, _ = verb("train", PRESET, f"data.uri={shards}", storage, *settings)
    return BATCH * steps_a_second(result["run_id"], WARM_UP_STEPS, STEPS)


def steps_a_second(run_id: str, first: int, stop: int) -> float:
    points = open_client().get_metric_history(run_id, "samples_per_second")
    seconds = {each.step: each.timestamp / 1000 for each in points if each.step < stop}
    last = max(seconds)
    return (last - first) / (seconds[last] - seconds[first])


def throughput(options: Options) -> None:
    """MinIO runs on the same cores. The small preset is hardest, because its steps are shortest."""
    with minio(options.scratch):
        before, under_ray, after = rate_alone(), rate_under_ray(options.train), rate_alone()
    alone = (before + after) / 2
    label = f"Ray Train from S3: {under_ray:.1f} samples a second against {alone:.1f} in memory"
    at_least(label, 100 * under_ray / alone, 90, "%")


def scaling(options: Options) -> None:
    """Run it under `unshare -rn`, with loopback up. The hosts share this machine's cores."""
    with Hosts(options.scratch / "hosts", WORKERS) as hosts:
        hosts.start_s3()
        hosts.start_mlflow()
        os.environ |= hosts.environment
        verb("prepare", options.train, "--out", f"{ROOT}/shards")
        for name in hosts.names:
            hosts.start_ray(name)
        for batch in (4, 16):
            settings = f"""
                model.args.seconds={STEP_SECONDS} loss.ssim=0 data.uri={ROOT}/shards data.crop=256
                data.zoom=1 data.working_size=null data.jitter=0 data.synthetic_share=0
                data.clear_share=0 train.steps=800 train.validate_every=800
                train.batch_size={batch} cluster.workers={WORKERS} cluster.cpus_per_worker=1
                run.storage={ROOT}/runs run.register=null
            """
            network = f"model.target={STAND_INS}:Sleeper"
            result, _ = verb("submit", "--", "train", "custom", network, *settings.split())
            share = 100 * STEP_SECONDS * steps_a_second(result["run_id"], 400, 800)
            at_least(f"{WORKERS} hosts, a batch of {batch}, against the ideal", share, 85, "%")


def overhead(data: str) -> float:
    """Seconds from one trial's start to the next's, less the trial's own work."""
    settings = [
        "train.steps=4",
        "train.validation_images=2",
        "search.concurrency=1",
        "search.reruns=0",
    ]
    result, _ = verb("tune", "sgdn-losses", data, f"search.trials={TRIALS}", *settings)
    trials, client = result["trials"][1:], open_client()  # The first waits for its process.
    starts = [client.get_run(trial["run_id"]).info.start_time / 1000 for trial in trials]
    return statistics.mean(
        following - start - trial["seconds"]
        for trial, start, following in zip(trials, starts, starts[1:], strict=False)
    )


def search(options: Options) -> None:
    """One `tune` command with no reruns, against its trials in full as `train` commands."""
    shards, _ = verb("prepare", options.train, "--out", options.scratch / "shards")
    data, steps = f"data.uri={shards['dataset']}", f"train.steps={TRIAL_STEPS}"
    at_most("A trial's overhead", overhead(data), 1, " s")
    found, took = verb(
        "tune", "sgdn-losses", data, steps, f"search.trials={TRIALS}", "search.reruns=0"
    )
    alone = [
        verb("train", PRESET, data, steps, "run.register=null", *params)
        for trial in found["trials"]
        for params in [[f"{key}={value}" for key, value in trial["params"].items()]]
    ]
    seconds = sum(each for _, each in alone)
    at_least(f"{TRIALS} trials: {took:.0f} s against {seconds:.0f}", seconds / took, 2, "x")
    gap = max(result["metrics"]["score"] for result, _ in alone) - found["best"]["score"]
    at_most("Its best score, behind the best in full", gap, 0.1, " dB")


def luck(options: Options) -> None:
    """Searches over a key that changes only the first weights."""
    space = options.scratch / "luck.yaml"
    space.write_text("base: custom\nspace: {model.args.salt: {low: 1, high: 100000}}")
    settings = PAIRS_ONLY | {
        "data.uri": str(options.train),
        "data.crop": 64,
        "data.working_size": 96,
    }
    settings |= {"model.target": f"{STAND_INS}:Salted", "model.args.salt": 0, "train.lr": 0.02}
    settings |= {"train.steps": 20, "search.trials": 6, "search.checks": 1}
    with cluster_scope():
        results = [
            raydehaze.tune(str(space), settings | {"train.seed": 100 * n, "search.seed": n})
            for n in range(LUCKY_SEARCHES)
        ]
    leads = [max(t["score"] for t in each["trials"]) - each["base"]["score"] for each in results]
    label = f"Gains claimed in {LUCKY_SEARCHES} searches, with leads of up to {max(leads):.2f} dB"
    at_most(label, sum(bool(each["best"]["number"]) for each in results), 1, "")
