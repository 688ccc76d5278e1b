"""From files to batches: S3 at a distance, `prepare` at scale, the feed, and what GPUs ask for."""

import itertools
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import raydehaze
from benchmarks.distant_s3 import ROOT, Relay, minio
from benchmarks.inputs import Options, write_pairs
from benchmarks.measuring import PROGRAM, at_least, at_most, figure, seconds_of, verb, watch
from raydehaze.cluster import session
from raydehaze.cluster.data import node_cache, stream_batches
from raydehaze.cluster.scope import cluster_scope
from raydehaze.config.schema import DataConfig
from raydehaze.data.dataset import Dataset, DatasetRef, open_dataset
from raydehaze.data.feed import Feed
from raydehaze.data.mixture import Mixture
from raydehaze.data.pairing import pair_files
from raydehaze.data.plan import choose_view
from raydehaze.data.tiles import decode_tiles, encode_tiles
from raydehaze.networks.configs import load_config, recipe_for
from raydehaze.storage.location import Location

DELAY, DISTANT_PAIRS = 0.04, 400
CROP, BATCH, SECONDS = 256, 16, 8
SETS = {
    (620, 460): (200, 10),
    (1600, 1200): (300, 1),
}  # Scenes, and variants of each.
SAMPLES, BATCH_A_GPU, SAMPLES_A_SECOND = 50, 4, 40


def distance(options: Options) -> None:
    pairs = write_pairs(options.photos(), options.scratch / "pairs", (620, 460), DISTANT_PAIRS)
    with minio(options.scratch) as sandbox:
        for file in (root := Location.of(pairs)).files():
            (Location.of(ROOT) / "pairs" / file.name).write((root / file.name).read())
        relay = Relay(sandbox.ports["s3"])
        os.environ["AWS_ENDPOINT_URL"] = relay.url
        for command in (
            ("prepare", f"{ROOT}/pairs"),
            ("evaluate", options.model, "--data", f"{ROOT}/pairs"),
            ("dehaze", options.model, f"{ROOT}/pairs/hazy"),
        ):
            seconds = []
            for relay.delay in (0, DELAY):
                relay.requests = 0
                seconds.append(verb(*command, "--out", f"{ROOT}/{command[0]}-{relay.delay}")[1])
            near, far = seconds
            label = f"`{command[0]}`, {relay.requests} requests: {far:.1f} s against {near:.1f}"
            at_most(f"{label} with no delay", far / near, 1.5, "x")


def ots_names() -> list[str]:
    """2,061 scenes, each under 5 airlights and 7 densities."""
    hazes = list(
        itertools.product((0.8, 0.85, 0.9, 0.95, 1), (0.04, 0.06, 0.08, 0.1, 0.12, 0.16, 0.2))
    )
    return [f"hazy/part{n % 4}/{n:04}_{a}_{b}.jpg" for n in range(2061) for a, b in hazes]


def prepare(options: Options) -> None:
    hazy = ots_names()
    clear = {f"clear/{name.rpartition('/')[2].partition('_')[0]}.jpg" for name in hazy}
    [seconds] = seconds_of(lambda: pair_files([*hazy, *clear]), 1, 0)
    at_most(f"Pairing {len(hazy):,} names", seconds, 5, " s")
    many = write_pairs(options.photos(), options.scratch / "many", (64, 64), 5000, 10)
    few = options.scratch / "few"
    for file in many.glob("*/*.png"):
        if int(file.stem.partition("_")[0]) < 500:
            (copy := few / file.relative_to(many)).parent.mkdir(parents=True, exist_ok=True)
            copy.hardlink_to(file)
    small, large = (watch([*PROGRAM, "prepare", f, "--out", f"{f}-shards"]) for f in (few, many))
    label = f"`prepare`, 50,000 pairs against 5,000: {large.seconds:.0f} s and {small.seconds:.1f}"
    at_most(label, large.seconds / small.seconds, 12, "x")
    label = f"Its memory: {large.gigabytes:.2f} GB and {small.gigabytes:.2f}"
    at_most(label, large.gigabytes / small.gigabytes, 2, "x")


class PngPairs(torch.utils.data.Dataset):
    """What dehazing repositories do, but it leaves the pixels as bytes, which is quicker."""

    def __init__(self, folder: Path) -> None:
        self.files = sorted(folder.glob("hazy/*.png"))

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        hazy = self.files[index]
        clear = hazy.parents[1] / "clear" / f"{hazy.stem.partition('_')[0]}.png"
        images = [np.asarray(Image.open(file)) for file in (hazy, clear)]
        top, left = (int(torch.randint(side - CROP + 1, ())) for side in images[0].shape[:2])
        turns = int(torch.randint(4, ()))
        crops = (np.rot90(image[top : top + CROP, left : left + CROP], turns) for image in images)
        return [torch.from_numpy(crop.copy()) for crop in crops]


def rate(batches: Iterator[object], warm_up: int, most: int | None = None) -> float:
    for _ in range(warm_up):
        next(batches)
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS and count != most:
        next(batches)
        count += 1
    return count * BATCH / (time.perf_counter() - start)


def loader_rate(folder: Path) -> float:
    pairs = PngPairs(folder)
    endless = torch.utils.data.RandomSampler(pairs, num_samples=10**6)
    loader = torch.utils.data.DataLoader(
        pairs, BATCH, sampler=endless, num_workers=2, multiprocessing_context="spawn"
    )
    return rate(iter(loader), 6)


def feed_rate(dataset: DatasetRef, passes: int) -> float:
    """After that many passes over the pairs, and once the segments have their full size."""
    config = load_config("sgdn", {"data.crop": CROP, "train.batch_size": BATCH})
    feed = Feed(Mixture((dataset,)), ("hazy", "clear"), config)
    pairs = len(open_dataset(dataset).splits["train"])
    stream = stream_batches(feed, 0, None)
    measured = rate(stream, max(64, passes * pairs // BATCH))
    stream.close()
    return measured


def _shards(pairs: Path, out: str) -> DatasetRef:
    return DatasetRef.at(Location.of(raydehaze.prepare(str(pairs), out)["dataset"]))


def feed(options: Options) -> None:
    """Pairs of 256x256 crops a second, against a torch DataLoader with two workers."""
    with minio(options.scratch):
        for size, counts in SETS.items():
            name = "{}x{}".format(*size)
            folder = write_pairs(options.photos(), options.scratch / name, size, *counts)
            local, remote = (
                _shards(folder, f"{at}/{name}-shards") for at in (options.scratch, ROOT)
            )
            baseline = loader_rate(folder)
            with cluster_scope():
                session.connect()
                for place, dataset, passes, target in [
                    ("local", local, 0, 5),
                    ("S3", replace(remote, cache=node_cache(50)), 1, 3),
                    ("S3 with no cache", remote, 0, 1),
                ]:
                    ours = feed_rate(dataset, passes)
                    label = f"The feed, {name}, {place}: {ours:.0f} against {baseline:.0f}"
                    at_least(label, ours / baseline, target, "x")


def bytes_a_sample(dataset: Dataset) -> float:
    """Of the ranged reads for one pair of 256x256 crops."""
    lengths = []
    for number, pair in enumerate(dataset.pairs[:SAMPLES]):
        window = choose_view(0, number, *dataset.size(pair), DataConfig()).window
        for pixels in dataset.read(pair).values():
            data, offsets = encode_tiles(pixels)

            def read(start: int, length: int, data: bytes = data) -> bytes:
                lengths.append(length)
                return data[start : start + length]

            decode_tiles(read, np.array(offsets), pixels.shape[1], 3, window)
    return 2 * float(np.mean(lengths))


def sizing(options: Options) -> None:
    """The bytes are measured, and the rates follow from them."""
    sample = bytes_a_sample(Dataset(_shards(options.train, f"{options.scratch}/shards")))
    figure("A sample, from storage", sample / 1e6, " MB")
    for preset in ("sgdn", "harmo"):
        weights = recipe_for(load_config(preset)).network.parameters()
        size = sum(each.nbytes for each in weights if each.requires_grad)
        for gpus in (2, 8, 64):
            sent = 2 * (gpus - 1) / gpus * size * SAMPLES_A_SECOND / BATCH_A_GPU
            figure(
                f"`{preset}`'s gradient of {size / 1e6:.0f} MB, {gpus} GPUs", 8e-9 * sent, " Gbit/s"
            )
