"""The demo's data: synthetic haze on openly licensed photos from scikit-image's wheel."""

from importlib import resources
from typing import Any

import numpy as np

from raydehaze.imaging.files import decode, encode
from raydehaze.imaging.resize import rescale, working_scale
from raydehaze.imaging.scattering import add_haze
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
_VARIANTS = {"train": 16, "test": 4}
_SHORT_SIDE = 400


def samples(out: str, *, seed: int = 0) -> dict[str, Any]:
    """Write pairs for training, and pairs of one held-out photo under `test`."""
    folder, random = Location.of(out), np.random.default_rng(seed)
    folder.check_writable()
    for split, names in _PHOTOS.items():
        for name in names:
            photo = decode(resources.files("skimage").joinpath("data", name).read_bytes(), name)
            clear = rescale(photo, working_scale(len(photo), photo.shape[1], _SHORT_SIDE))
            stem = name.partition(".")[0]
            images = {f"clear/{stem}.png": clear} | {
                f"hazy/{stem}_{number}.png": add_haze(clear, random)
                for number in range(_VARIANTS[split])
            }
            for path, pixels in images.items():
                (folder / split / path).write(encode(pixels, path))
    pairs = sum(len(_PHOTOS[split]) * count for split, count in _VARIANTS.items())
    return {"out": folder.uri, "pairs": pairs}
