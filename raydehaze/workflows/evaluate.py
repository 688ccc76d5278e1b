"""`evaluate`: the scores of several models on the same pairs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from raydehaze.data import dataset
from raydehaze.data.dataset import SPLITS, DatasetRef, open_dataset
from raydehaze.data.feed import prefetch
from raydehaze.data.loading import read_match
from raydehaze.data.sources import scan
from raydehaze.errors import UserError, suggest
from raydehaze.evaluation.metrics import PROTOCOL, mean_scores, score
from raydehaze.imaging.files import Pixels
from raydehaze.storage import Location, stored_kind
from raydehaze.workflows.models import load_dehazer
from raydehaze.workflows.progress import console, with_progress

_Reader = Callable[[], dict[str, Pixels]]


def evaluate(
    models: Sequence[str],
    data: str,
    *,
    split: str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Score the test split if the data has one, and otherwise every pair."""
    if split not in (None, "all", *SPLITS):
        raise UserError(f"There is no split '{split}'. {suggest(str(split), ['all', *SPLITS])}")
    location = Location.of(data)
    pairs = _readers(location)
    split = split or ("test" if any(part == "test" for part, _ in pairs) else "all")
    if not (readers := [read for part, read in pairs if split in ("all", part)]):
        raise UserError(f"{location} has no {split} pairs. `prepare` makes a validation split.")
    dehazers = [load_dehazer(model, device, precision) for model in models]
    scores: list[list[dict[str, float]]] = [[] for _ in models]
    loaded = prefetch((read() for read in readers), 1)
    for images in with_progress("Scoring", loaded, len(readers)):
        for dehazer, own in zip(dehazers, scores, strict=True):
            own.append(score(dehazer(images["hazy"]), images["clear"]))
    if too_small := sum("ssim" not in image for image in scores[0]):
        console.print(f"{too_small} image(s) are too small for SSIM and are left out of its mean.")
    results = [
        {"model": model, "images": len(own), "psnr": None, "ssim": None, **mean_scores(own)}
        for model, own in zip(models, scores, strict=True)
    ]
    return {"data": location.uri, "split": split, "protocol": PROTOCOL, "results": results}


def _readers(location: Location) -> list[tuple[str, _Reader]]:
    """Each pair's split, and a function that reads it."""
    if stored_kind(location) == dataset.KIND:
        prepared = open_dataset(DatasetRef.at(location))
        return [(pair.split, functools.partial(prepared.read, pair)) for pair in prepared.pairs]
    source = scan(location)
    matches = source.pairing.matches
    return [
        (match.split or "train", functools.partial(read_match, match, source.files))
        for match in matches
    ]
