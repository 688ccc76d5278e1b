"""From a config's `data.uri` and `data.photos` to a `Mixture` of prepared datasets."""

import contextlib
from dataclasses import dataclass
from typing import Self

from raydehaze.config.schema import DataConfig
from raydehaze.data import dataset
from raydehaze.data.dataset import DatasetRef, read_dataset_manifest
from raydehaze.data.listing import list_images
from raydehaze.data.mixture import Mixture
from raydehaze.data.pairing import pair_files
from raydehaze.data.sample_photos import TRAINING_PHOTOS, photo_folder
from raydehaze.data.sources import Source, scan_photos
from raydehaze.errors import UserError, abridge, legible
from raydehaze.imaging.files import is_image
from raydehaze.progress import console
from raydehaze.runs.datasets import ensure_prepared, find_data, sample_files
from raydehaze.storage.location import Location, is_hidden
from raydehaze.storage.manifest import stored_kind


def data_locations(data: DataConfig) -> list[Location]:
    if not (data.uris or data.photos):
        raise UserError(
            "Name the training pairs with data.uri=FOLDER or data.uri=s3://..., or clear photos "
            "with data.photos."
        )
    return [Location.of(each) for each in (*data.uris, *filter(None, [data.photos]))]


@dataclass(frozen=True)
class TrainingData:
    """The data as it was found. Making one needs no cluster."""

    config: DataConfig
    pairs: list[DatasetRef | Source]
    photos: DatasetRef | Source | None

    @classmethod
    def find(cls, config: DataConfig) -> Self:
        locations = data_locations(config)[: len(config.uris)]
        if len(set(locations)) < len(locations):
            raise UserError("data.uri names one source twice. Use data.weights to draw it more.")
        pairs = [_trainable(find_data(location)) for location in locations]
        return cls(config, pairs, _photos(Location.of(config.photos)) if config.photos else None)

    @property
    def label(self) -> str:
        return legible(", ".join(location.uri for location in data_locations(self.config)))

    def sample_files(self) -> list[Location]:
        found = [*self.pairs, *filter(None, [self.photos])]
        return [file for each in found for file in sample_files(each)]

    def prepare(self, storage: Location) -> Mixture:
        pairs = tuple(ensure_prepared(each, storage) for each in self.pairs)
        photos = ensure_prepared(self.photos, storage) if self.photos else None
        _require_both_splits(pairs or tuple(filter(None, [photos])))
        if photos:
            _describe_photos(photos)
        elif any(self.config.shares):
            photos = ensure_prepared(_photos_at_hand(), storage, on_driver=True)
        return Mixture(pairs, photos)


def _trainable(data: DatasetRef | Source) -> DatasetRef | Source:
    if isinstance(data, Source) and not any(match.clear for match in data.pairing.matches):
        raise UserError(
            f"{data.label} has no clear images, so it can only be scored. Name pairs "
            "like hazy/1.png and clear/1.png. If all are clear, give them as data.photos."
        )
    return data


def _photos(root: Location) -> DatasetRef | Source:
    if stored_kind(root) == dataset.KIND:
        return DatasetRef.at(root)
    files, pairs = list_images(root), []
    with contextlib.suppress(UserError):  # Names that are too ambiguous to pair are no pairs.
        pairs = pair_files(file.name for file in files).matches
    if pairs:
        raise UserError(
            f"data.photos must hold only clear photos, and {pairs[0].hazy} looks like the hazy "
            f"version of {pairs[0].clear}. Give pairs as data.uri."
        )
    if others := [f.name for f in root.files() if not (is_image(f.name) or is_hidden(f.name))]:
        console.print(f"{len(others)} file(s) in {root} are not used: {abridge(others, 3)}")
    return scan_photos(root, files)


def _photos_at_hand() -> Source:
    folder = photo_folder()
    return scan_photos(folder, [(folder / name).entry() for name in TRAINING_PHOTOS])


def _describe_photos(photos: DatasetRef) -> None:
    splits = read_dataset_manifest(photos.folder)["splits"]
    if not splits["train"]:
        raise UserError(f"data.photos has no clear photo to train on. Its images are {splits}.")
    unused = f", {splits['test']} in test folders and not used" * bool(splits["test"])
    console.print(
        f"Photos: {splits['train']} to train on, {splits['validation']} held out{unused}."
    )


def _require_both_splits(datasets: tuple[DatasetRef, ...]) -> None:
    manifests = [read_dataset_manifest(each.folder) for each in datasets]
    validates = any(manifest["splits"]["validation"] for manifest in manifests)
    for manifest in manifests:
        if not (manifest["splits"]["train"] and validates):
            raise UserError(
                "Training needs at least two different clear images outside any test folder, one "
                f"to learn from and one to validate on. {manifest['source']} has "
                f"{manifest['splits']}."
            )
