"""The demo's clear photos: openly licensed ones from scikit-image's wheel."""

from raydehaze.data.sample_photos import TEST_PHOTOS, TRAINING_PHOTOS, photo_folder
from raydehaze.imaging.files import decode, encode
from raydehaze.imaging.resize import rescale, working_scale
from raydehaze.results import Photos
from raydehaze.storage.location import Location

_PHOTOS = {"train": TRAINING_PHOTOS, "test": TEST_PHOTOS}
_SHORT_SIDE = 400


def photos(out: str) -> Photos:
    """Write photos for training, and a held-out one under `test`."""
    (folder := Location.of(out)).check_writable()
    for split, names in _PHOTOS.items():
        for name in names:
            photo = decode((photo_folder() / name).read(), name)
            small = rescale(photo, working_scale(len(photo), photo.shape[1], _SHORT_SIDE))
            file = folder / split / f"{name.partition('.')[0]}.png"
            file.write(encode(small, file.name))
    return {"out": folder.uri, "images": sum(map(len, _PHOTOS.values()))}
