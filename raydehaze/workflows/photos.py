"""The demo's clear photos: openly licensed ones from scikit-image's wheel."""

from importlib import resources
from typing import Any

from raydehaze.imaging.files import decode, encode
from raydehaze.imaging.resize import rescale, working_scale
from raydehaze.storage import Location

_PHOTOS = {
    "train": (
        "astronaut.png",  # NASA, public domain
        "brick.png",  # CC0Textures, CC0
        "camera.png",  # Lav Varshney, CC0
        "chelsea.png",  # Stefan van der Walt, CC0
        "grass.png",  # linolafett, CC0
        "hubble_deep_field.jpg",  # NASA, public domain
        "retina.jpg",  # Mikael Häggström, CC0
        "rocket.jpg",  # SpaceX, public domain
    ),
    "test": ("coffee.png",),  # Rachel Michetti, CC0
}
_SHORT_SIDE = 400


def photos(out: str) -> dict[str, Any]:
    """Write photos for training, and a held-out one under `test`."""
    (folder := Location.of(out)).check_writable()
    for split, names in _PHOTOS.items():
        for name in names:
            photo = decode(resources.files("skimage").joinpath("data", name).read_bytes(), name)
            small = rescale(photo, working_scale(len(photo), photo.shape[1], _SHORT_SIDE))
            file = folder / split / f"{name.partition('.')[0]}.png"
            file.write(encode(small, file.name))
    return {"out": folder.uri, "images": sum(map(len, _PHOTOS.values()))}
