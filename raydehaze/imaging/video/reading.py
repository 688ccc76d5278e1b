"""A video's frames, upright and progressive, with the packets of its other tracks between them."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import IO, Any

import av
import av.filter
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from raydehaze.errors import UserError
from raydehaze.imaging.picture import Levels, check_size
from raydehaze.imaging.span import Span

# FFmpeg's quickest conversion rounds down, which would darken the picture.
_ROUNDED = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
PRECISE: dict[str, Any] = {"interpolation": _ROUNDED, "threads": 1}
_MOST_JITTER, _ROUNDING = 0.25, 1e-6  # Seconds, as are the next two.
_MOST_INTERLEAVING = 2  # How far sound and picture may be apart in a file.
_SEEK_MARGIN = 10  # In a file with no index, a seek lands between key frames.


@contextmanager
def open_video(file: IO[bytes], name: str) -> Iterator["Video"]:
    """`name` only labels errors."""
    # A playlist would have FFmpeg open other files and addresses.
    closed = {"protocol_whitelist": "none"}
    try:
        with av.open(file, "r", container_options=closed) as container:
            yield Video(container)
    except av.FFmpegError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}") from None
    except UserError as error:
        raise UserError(f"Cannot use {name}: {error}") from None


def is_deep(frame: av.VideoFrame) -> bool:
    return not frame.format.is_bit_stream and frame.format.components[0].bits > 8


class Video:
    def __init__(self, container: Any) -> None:
        pictures = [
            s for s in container.streams.video if not s.disposition & s.disposition.attached_pic
        ]
        if not pictures or pictures[0].codec_context is None:
            raise UserError("It has no video that FFmpeg can decode.")
        self.container, self.stream = container, pictures[0]
        self.stream.thread_type = "AUTO"
        self.origin = (container.start_time or 0) / av.time_base
        self.seconds = (container.duration or math.inf) / av.time_base
        self.time_base = Fraction(self.stream.time_base) / 2  # So that fields have times too.
        self.was_interlaced = False
        self._converter = VideoReformatter()

    def items(self, span: Span) -> Iterator[Any]:
        """The span's frames and other packets, timed from its start."""
        if span.start >= self.seconds:
            raise UserError(f"--start is past its end, which is at {self.seconds:.1f} seconds.")
        first, last = self.origin + span.start if span.start else -math.inf, self.origin + span.end
        if span.start > _SEEK_MARGIN and self.seconds < math.inf:
            self.container.seek(int((first - _SEEK_MARGIN) * av.time_base))
        for item in self._deinterlaced(self._decoded()):
            is_frame = isinstance(item, av.VideoFrame)
            time = self.origin if item.pts is None else float(item.pts * item.time_base) + _ROUNDING
            if is_frame and time > last + _MOST_INTERLEAVING:
                return
            if first <= time < last:
                if span.start:
                    item.pts -= (shift := int(first / item.time_base))
                    if not is_frame and item.dts is not None:
                        item.dts -= shift
                yield item

    def frames(self) -> Iterator[Any]:
        return (item for item in self.items(Span()) if isinstance(item, av.VideoFrame))

    def levels(self, frame: av.VideoFrame) -> Levels:
        check_size(frame.width, frame.height, "It")
        layout = "rgb48le" if is_deep(frame) else "rgb24"
        pixels = self._converter.reformat(frame, format=layout, **PRECISE).to_ndarray()
        pixels = upright(pixels, frame)
        return pixels / np.float32(257) if is_deep(frame) else pixels

    def _decoded(self) -> Iterator[Any]:
        shown, following, reached = -math.inf, 0, 0.0
        # AVI has only the order of decoding, whose times are also those of the frames in turn.
        in_turn = deque[int]() if self.container.format.name == "avi" else None
        usual = round(1 / (self.stream.guessed_rate or 25) / self.stream.time_base)
        for packet in self.container.demux():
            if packet.pts is not None:
                end = (packet.pts + (packet.duration or 0)) * packet.time_base
                reached = max(reached, float(end))
            if packet.stream is not self.stream:
                yield from [packet] * bool(packet.size)
                continue
            if in_turn is not None and packet.size:
                in_turn.append(packet.dts)
            for frame in packet.decode():
                time = in_turn.popleft() if in_turn else frame.pts
                frame.pts = following if time is None else time
                frame.time_base = self.stream.time_base
                frame.duration = frame.duration or usual
                if frame.time < shown - _MOST_JITTER:
                    raise UserError(
                        f"Its clock jumps back at {shown:.1f} s, as it does in files that were "
                        "joined end to end. Give the parts, or join them with an editor."
                    )
                shown, following = frame.time, frame.pts + frame.duration
                yield frame
        if 0 < reached < 0.9 * self.seconds - _MOST_JITTER < math.inf:
            raise UserError(
                f"It is cut short: it has {reached:.1f} of its {self.seconds:.1f} seconds."
            )

    def _deinterlaced(self, items: Iterator[Any]) -> Iterator[Any]:
        """A frame for each field, so that no motion is lost."""
        graph = None
        for item in items:
            is_frame = isinstance(item, av.VideoFrame)
            if is_frame and item.interlaced_frame and not graph:
                graph, self.was_interlaced = _deinterlacer(item), True
            yield from _filtered(graph, item) if is_frame and graph else [item]
        yield from _filtered(graph, None) if graph else []


def upright(pixels: Levels, frame: av.VideoFrame) -> Levels:
    a, b, c, d = _display_matrix(frame)
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def is_turned(frame: av.VideoFrame) -> bool:
    a, b, _, _ = _display_matrix(frame)
    return abs(b) > abs(a)


def _display_matrix(frame: av.VideoFrame) -> list[int]:
    """A player shows the pixel (x, y) at (a x + c y, b x + d y)."""
    matrix: Any = frame.side_data.get("DISPLAYMATRIX")
    return np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].tolist() if matrix else [1, 0, 0, 1]


def _deinterlacer(like: Any) -> Any:
    graph = av.filter.Graph()
    source = graph.add(
        "buffer",
        f"video_size={like.width}x{like.height}:pix_fmt={like.format.name}:time_base="
        f"{like.time_base}:colorspace={int(like.colorspace)}:range={int(like.color_range)}",
    )
    fields = graph.add("bwdif", "mode=send_field:deint=interlaced")
    graph.link_nodes(source, fields, graph.add("buffersink")).configure()
    return graph


def _filtered(graph: Any, frame: Any) -> Iterator[Any]:
    graph.push(frame)
    while True:
        try:
            yield graph.pull()
        except (av.BlockingIOError, av.EOFError):
            return
