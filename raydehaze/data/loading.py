"""Reads one match from its source files, as images of one size."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raydehaze.data.pairing import Match
from raydehaze.data.sources import SourceFile
from raydehaze.errors import UserError
from raydehaze.imaging.alignment import find_shift
from raydehaze.imaging.files import Pixels, decode_map, read_frame
from raydehaze.imaging.picture import Frame

_SOTS_CLEAR, _SOTS_HAZY = (480, 640), (460, 620)
_MOST_BORDER = 32


def read_match(match: Match, files: Mapping[str, SourceFile]) -> dict[str, Pixels]:
    """`hazy`, and `clear` and `mask` if it has them."""
    # All first, so that no pixels are held while the storage is waited for.
    data = {n: files[n].location.read() for n in (match.hazy, match.clear, match.mask) if n}
    hazy, *clear = on_one_scale([read_frame(data[n], n) for n in (match.hazy, match.clear) if n])
    images = {"hazy": hazy.pixels()}
    if clear:
        images["clear"] = align(clear[0].pixels(), images["hazy"], match)
    if match.mask:
        images["mask"] = decode_mask(data[match.mask], images["hazy"], match)
    return images


def on_one_scale(frames: list[Frame]) -> list[Frame]:
    """Of one scene. A dark frame alone could be taken for one of fewer bits than the others."""
    if len({frame.samples.dtype for frame in frames}) > 1:
        sure = next((frame for frame in frames if not frame.is_partly_filled), frames[0]).pixels()
        return [frame.scaled_like(sure) for frame in frames]
    if any(frame.black for frame in frames):
        return frames
    return [replace(frame, white=max(each.white for each in frames)) for frame in frames]


def crop_border(image: NDArray[Any], size: tuple[int, ...]) -> NDArray[Any]:
    """Without a narrow border of equal width all round, if that brings it to `size`."""
    rows, columns = len(image) - size[0], image.shape[1] - size[1]
    if rows != columns or rows % 2 or not 0 < rows <= 2 * _MOST_BORDER:
        return image
    return image[rows // 2 : -rows // 2, rows // 2 : -rows // 2]


def align(clear: Pixels, hazy: Pixels, match: Match, may_crop: bool = True) -> Pixels:
    """The clear image at the hazy one's size. SOTS's sizes, or the pixels, confirm a crop."""
    if clear.shape == hazy.shape:
        return clear
    if may_crop and (cropped := crop_border(clear, hazy.shape)).shape == hazy.shape:
        if (clear.shape[:2], hazy.shape[:2]) == (_SOTS_CLEAR, _SOTS_HAZY):
            return cropped
        if _lines_up(hazy, cropped):
            return cropped
    raise _other_size(match.clear, clear, match.hazy, hazy)


def _lines_up(hazy: Pixels, clear: Pixels) -> bool:
    """In two corners, because a resized copy lines up in the middle too."""
    rows, columns = len(hazy) // 2, hazy.shape[1] // 2
    corners = np.s_[:rows, :columns], np.s_[rows:, columns:]
    shifts = [find_shift(hazy[corner], clear[corner]) for corner in corners]
    return all(shift and shift.is_sure and shift.distance < 0.3 for shift in shifts)


def decode_mask(data: bytes, hazy: Pixels, match: Match) -> Pixels:
    """HxWx1: 255 where the pair is scored, and 0 elsewhere."""
    values = crop_border(decode_map(data, str(match.mask)), hazy.shape)
    if values.shape != hazy.shape[:2]:
        raise _other_size(match.mask, values, match.hazy, hazy)
    return (values > values.max() / 2).astype(np.uint8)[..., None] * 255


def _other_size(name: str | None, image: NDArray[Any], hazy_name: str, hazy: Pixels) -> UserError:
    return UserError(
        f"{hazy_name} is {hazy.shape[1]}x{hazy.shape[0]} but {name} is "
        f"{image.shape[1]}x{image.shape[0]}; a pair must have one size"
    )
