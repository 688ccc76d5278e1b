"""Depth for `synthesize`: functions of a photo that give 0 at its nearest and 1 at its farthest."""

import functools
from collections.abc import Callable

from raydehaze.data.listing import list_images
from raydehaze.data.pairing import pair_files
from raydehaze.errors import UserError, abridge
from raydehaze.imaging.fields import Field
from raydehaze.imaging.files import Pixels
from raydehaze.inference.bundle import KIND, Bundle
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.networks.depth.model import load_pretrained
from raydehaze.networks.depth.teachers import read_depth_map
from raydehaze.storage.location import Location
from raydehaze.storage.manifest import stored_kind

_MODEL_SIZE = 518


def from_maps(names: list[str], folder: Location, inverse: bool) -> list[Callable[[Pixels], Field]]:
    """A photo's map is found as a hazy image's is."""
    roles = {f"hazy/{name}": "hazy" for name in names}
    roles |= {f"depth/{file.name}": "depth" for file in list_images(folder, maps_too=True)}
    matches = pair_files(roles, roles, hazy_only=True).matches
    maps = {
        m.hazy.removeprefix("hazy/"): m.depth.removeprefix("depth/") for m in matches if m.depth
    }
    if lacking := [name for name in names if name not in maps]:
        raise UserError(f"{folder} has no depth map named like {abridge(lacking, 3)}.")
    return [functools.partial(_read, folder / maps[name], inverse) for name in names]


def from_model(name: str, inverse: bool) -> Callable[[Pixels], Field]:
    _load(name, inverse)  # So that a wrong name is refused before any work.
    return functools.partial(_estimate, name, inverse)


def _read(file: Location, inverse: bool, photo: Pixels) -> Field:
    return read_depth_map(file.read(), file.uri, photo.shape[:2], inverse)[0, 0].numpy()


def _estimate(name: str, inverse: bool, photo: Pixels) -> Field:
    estimator = _load(name, inverse)
    return estimator.run(estimator.shrink(photo))[0, 0].cpu().numpy()


@functools.lru_cache(1)
def _load(name: str, inverse: bool) -> Dehazer:
    if stored_kind(Location.of(name)) != KIND:
        return Dehazer(load_pretrained(name, _MODEL_SIZE, inverse or None), None, Compute.choose())
    if (bundle := Bundle.load(Location.of(name))).network != "depth":
        raise UserError(f"{name} is a {bundle.network} model, not a depth estimator.")
    return Dehazer(bundle.model, bundle.working_size, Compute.choose())
