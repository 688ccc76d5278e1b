"""All that a run learns from: sets of pairs, and clear photos."""

import functools
from dataclasses import dataclass, replace
from typing import Literal, Self

from raydehaze.config.schema import DataConfig
from raydehaze.data.cache import CacheSettings
from raydehaze.data.dataset import Dataset, DatasetRef, Pair, open_dataset, read_dataset_manifest
from raydehaze.storage.location import digest

_LEAST_SHARE = 0.25  # Of the photos among clear images, and of the pairs' own.

Example = tuple[Dataset, Pair]


@dataclass(frozen=True)
class Mixture:
    pairs: tuple[DatasetRef, ...]
    photos: DatasetRef | None = None  # Its clear images are the photos.

    @property
    def datasets(self) -> list[DatasetRef]:
        return [*self.pairs, *filter(None, [self.photos])]

    @property
    def fingerprint(self) -> str:
        each = [dataset.fingerprint for dataset in self.datasets]
        return each[0] if len(each) == 1 else digest(each)

    def with_cache(self, cache: CacheSettings | None) -> Self:
        """The datasets share its room by their sizes."""
        sizes = {each: read_dataset_manifest(each.folder)["bytes"] for each in self.datasets}

        def cached(ref: DatasetRef) -> DatasetRef:
            share = sizes[ref] / sum(sizes.values())
            return replace(ref, cache=cache and replace(cache, gigabytes=cache.gigabytes * share))

        pairs = tuple(map(cached, self.pairs))
        return replace(self, pairs=pairs, photos=self.photos and cached(self.photos))

    def examples(self, split: str) -> list[Example]:
        return [example for each in self.pairs for example in self.examples_of(each, split)]

    def examples_of(self, ref: DatasetRef, split: str) -> list[Example]:
        """A scene that a set of pairs holds out is not trained on through another dataset."""
        others = [open_dataset(each).pairs for each in self.pairs if each != ref]
        barred = set()
        if split == "train":
            barred = {pair.scene for pairs in others for pair in pairs if pair.split != "train"}
        elif ref not in self.pairs:
            barred = {pair.scene for pairs in others for pair in pairs}
        dataset = open_dataset(ref)
        return [(dataset, p) for p in dataset.splits[split] if p.clear and p.scene not in barred]

    def own_scenes(self, split: str) -> list[Example]:
        """One pair for each of the pairs' clear images."""
        return _by_scene(self.examples(split))

    def photo_scenes(self, split: str) -> list[Example]:
        return _by_scene(self.examples_of(self.photos, split)) if self.photos else []


@dataclass(frozen=True)
class Stream:
    """One kind of sample from one list of examples."""

    kind: Literal["pair", "synthetic", "clear"]
    examples: list[Example]
    weight: float


@functools.lru_cache(2)
def streams_of(mixture: Mixture, data: DataConfig) -> list[Stream]:
    synthetic, clear = data.shares
    sets = [mixture.examples_of(each, "train") for each in mixture.pairs]
    weights = data.weights or [len(each) for each in sets]
    streams = [
        Stream("pair", examples, (1 - synthetic - clear) * weight / sum(weights))
        for examples, weight in zip(sets, weights, strict=True)
    ]
    if synthetic or clear:
        own, photos = mixture.own_scenes("train"), mixture.photo_scenes("train")
        share = len(photos) / (len(photos) + len(own))
        if own and photos:
            share = min(max(share, _LEAST_SHARE), 1 - _LEAST_SHARE)
        for examples, part in ((photos, share), (own, 1 - share)):
            streams += [Stream("synthetic", examples, synthetic * part)]
            streams += [Stream("clear", examples, clear * part)]
    return [stream for stream in streams if stream.weight > 0 and stream.examples]


def _by_scene(examples: list[Example]) -> list[Example]:
    return list({pair.scene: (dataset, pair) for dataset, pair in examples}.values())
