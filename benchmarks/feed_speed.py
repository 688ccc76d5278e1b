"""Pairs of 256x256 crops a second: the training feed against a two-worker torch DataLoader."""

import argparse
import itertools
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from generated import clear_photos, write_pairs
from PIL import Image
from rows import at_least

from raydehaze.cluster import session
from raydehaze.cluster.data import node_cache, stream_batches
from raydehaze.cluster.scope import cluster_scope
from raydehaze.data.dataset import DatasetRef, open_dataset
from raydehaze.data.feed import Feed
from raydehaze.data.mixture import Mixture
from raydehaze.data.plan import choose_pair
from raydehaze.networks.configs import load_config
from raydehaze.storage.location import Location
from raydehaze.workflows.prepare import prepare

CROP, BATCH, SECONDS = 256, 16, 8
SETS = {
    (620, 460): (200, 10),
    (1600, 1200): (300, 1),
}  # Scenes, and variants of each.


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


def scenes_in_a_batch(dataset: DatasetRef) -> float:
    pairs = open_dataset(dataset).splits["train"]
    scenes = (pairs[choose_pair(0, sample, len(pairs))].scene for sample in itertools.count())
    return float(np.mean([len(set(itertools.islice(scenes, BATCH))) for _ in range(200)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="Pairs, whose clear images the PNG files are made from.")
    parser.add_argument("scratch", type=Path, help="A folder with 6 GB free.")
    parser.add_argument("s3", help="An s3:// prefix.")
    arguments, met = parser.parse_args(), []
    for size, counts in SETS.items():
        name = "{}x{}".format(*size)
        folder = write_pairs(
            clear_photos(arguments.photos), arguments.scratch / name, size, *counts
        )
        local, remote = (
            DatasetRef.at(Location.of(prepare(str(folder), f"{where}/{name}-shards")["dataset"]))
            for where in (arguments.scratch, arguments.s3)
        )
        baseline = loader_rate(folder)
        with cluster_scope():
            session.connect()
            rates = {
                "local": feed_rate(local, 0),
                "S3": feed_rate(replace(remote, cache=node_cache(50)), 1),
                "S3, with no cache": feed_rate(remote, 0),
            }
        print(
            f"{name}: DataLoader {baseline:.0f}, "
            + ", ".join(f"{k} {v:.0f}" for k, v in rates.items())
        )
        print(f"  {scenes_in_a_batch(local):.1f} different scenes in a batch of {BATCH}")
        met += [
            at_least(f"  {key}", rates[key] / baseline, target, "x")
            for key, target in (("local", 5), ("S3", 3))
        ]
        print(f"  S3, with no cache: {rates['S3, with no cache'] / baseline:.1f}x")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
