"""Plain folders of image pairs, as users have them."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from raydehaze.data.pairing import Match, Pairing, pair_files
from raydehaze.errors import UserError, abridge
from raydehaze.imaging.files import Pixels, decode, is_image
from raydehaze.storage import FileEntry, Location, digest

_SOTS_CLEAR, _SOTS_HAZY, _SOTS_BORDER = (480, 640), (460, 620), 10


@dataclass(frozen=True)
class Source:
    root: Location
    files: dict[str, FileEntry]
    pairing: Pairing
    stamp: str  # Changes when any image is added, removed or rewritten.

    def read(self, match: Match) -> dict[str, Pixels]:
        hazy, clear = (decode((self.root / n).read(), n) for n in (match.hazy, match.clear))
        return {"hazy": hazy, "clear": align(clear, hazy, match)}


def list_images(root: Location) -> list[FileEntry]:
    if root.is_file():
        raise UserError(f"{root} is a file. Give the folder that holds the images.")
    if not (images := [file for file in root.files() if is_image(file.name)]):
        raise UserError(f"There are no images in {root}. Check the path.")
    return images


def scan(root: Location) -> Source:
    images = list_images(root)
    pairing = pair_files(file.name for file in images)
    if not pairing.matches:
        raise UserError(
            f"No hazy/clear pairs in {root}, only {abridge(pairing.orphans, 3)}. Name them like "
            "hazy/1.png and clear/1.png, or 1_hazy.png and 1_gt.png."
        )
    return Source(root, {file.name: file for file in images}, pairing, digest([root, images]))


def find_depth_maps(root: Location, hazy_names: list[str]) -> dict[str, FileEntry]:
    """Each hazy image's depth map, matched by key as its clear image is."""
    files = {file.name: file for file in root.files() if is_image(file.name)}
    maps = {m.hazy: files[m.clear] for m in pair_files(files, partner="depth").matches}
    if lacking := [name for name in hazy_names if name not in maps]:
        raise UserError(
            f"depth.teacher=maps finds no depth map in {root} for {abridge(lacking, 3)}. Put them "
            "in a folder 'depth' beside the clear images, or use depth.teacher=pair."
        )
    return {name: maps[name] for name in hazy_names}


def crop_border(image: NDArray[Any], hazy_size: tuple[int, ...]) -> NDArray[Any]:
    """SOTS-indoor's clear images have a border that its hazy ones lack."""
    if (image.shape[:2], hazy_size) == (_SOTS_CLEAR, _SOTS_HAZY):
        return image[_SOTS_BORDER:-_SOTS_BORDER, _SOTS_BORDER:-_SOTS_BORDER]
    return image


def align(clear: Pixels, hazy: Pixels, match: Match) -> Pixels:
    """The clear image at the hazy one's size."""
    if (aligned := crop_border(clear, hazy.shape[:2])).shape == hazy.shape:
        return aligned
    raise UserError(
        f"{match.hazy} is {hazy.shape[1]}x{hazy.shape[0]} but {match.clear} is "
        f"{clear.shape[1]}x{clear.shape[0]}; a pair must have one size"
    )
