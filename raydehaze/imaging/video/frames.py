"""Between FFmpeg's frames and the pictures that are dehazed."""

from typing import Any

import av
import numpy as np

from raydehaze.imaging.picture import Levels, check_size
from raydehaze.imaging.planes import Planes
from raydehaze.imaging.video.reading import upright

_FULL_RANGE = 2
# Of red and blue, by the matrix's number in ITU-T H.273. FFmpeg takes an unstated one for BT.601.
_LUMA_SHARES = {1: (0.2126, 0.0722), **dict.fromkeys((2, 5, 6), (0.299, 0.114))}


def planes_of(frame: av.VideoFrame) -> Planes | None:
    """None for a frame of any other kind."""
    check_size(frame.width, frame.height, "It")
    shares, kind = _LUMA_SHARES.get(frame.colorspace), frame.format.name
    if not shares or kind not in ("yuv420p", "yuvj420p") or (frame.width | frame.height) % 2:
        return None
    luma, blue, red = (
        np.ascontiguousarray(upright(_samples(plane), frame)) for plane in frame.planes
    )
    return Planes(luma, blue, red, shares, kind == "yuvj420p" or frame.color_range == _FULL_RANGE)


def _samples(plane: Any) -> Levels:
    return np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]


def as_frame(levels: Levels | Planes, like: Any) -> av.VideoFrame:
    if isinstance(levels, Planes):
        samples = np.concatenate([each.ravel() for each in (levels.luma, levels.blue, levels.red)])
        frame = av.VideoFrame.from_numpy_buffer(samples.reshape(-1, levels.shape[1]), "yuv420p")
        frame.colorspace, frame.color_range = like.colorspace, like.color_range
        return frame
    if levels.dtype == np.uint8:
        return av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(levels), "rgb24")
    deep = np.ascontiguousarray((levels * 257 + 0.5).astype(np.uint16))
    return av.VideoFrame.from_numpy_buffer(deep, "rgb48le")
