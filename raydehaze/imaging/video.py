"""Passes a video's frames through a function, in constant memory. Timing and sound are kept."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from raydehaze.errors import UserError
from raydehaze.extras import import_extra
from raydehaze.imaging.files import Pixels, check_size
from raydehaze.imaging.span import Span

_H264 = ("libx264", {"preset": "superfast", "crf": "19"})
_VP9 = ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "24", "b": "0"})
WRITTEN = {".mp4": _H264, ".m4v": _H264, ".mov": _H264, ".mkv": _H264, ".webm": _VP9}
_READ = (*WRITTEN, ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".3gp")
# Not playlists and the like, which would have FFmpeg open other files and addresses.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,asf"
_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
_FRAMES_AHEAD = 2
_MOST_JITTER, _ROUNDING = 0.25, 1e-6  # Seconds, as are the next two.
_MOST_INTERLEAVING = 2  # How far sound and picture may be apart in a file.
_SEEK_MARGIN = 10  # In a file with no index, a seek lands between key frames.


def is_video(name: str) -> bool:
    return name.lower().endswith(_READ)


@dataclass(frozen=True)
class Change:
    begin: Callable[[Pixels], Any]  # On `threads` frames at once.
    finish: Callable[[Any], Pixels]  # On each of its results in turn.
    threads: int
    span: Span = Span()


def transform_video(source: IO[bytes], name: str, target: Path, change: Change) -> Iterator[float]:
    """Yields the share that is done, after each frame. `name` only labels errors."""
    av = import_extra("av", "video")
    try:
        with (
            av.open(source, container_options={"format_whitelist": _CONTAINERS}) as reader,
            av.open(str(target), "w") as container,
        ):
            yield from _transform(av, reader, container, WRITTEN[target.suffix.lower()], change)
    except av.FFmpegError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}") from None


def _transform(av: Any, reader: Any, container: Any, codec: Any, change: Change) -> Iterator[float]:
    if not reader.streams.video:
        raise UserError("The file has no video in it.")
    video = reader.streams.video[0]
    check_size(video.codec_context.width, video.codec_context.height, "The video")
    writer, writing = _Writer(av, reader, container, codec), deque[Future[None]]()

    span, whole = change.span, (reader.duration or math.inf) / av.time_base
    if span.start >= whole:
        raise UserError(f"--start is past the video's end, which is at {whole:.1f} seconds.")
    origin = 0 if span.start else (reader.start_time or 0) / av.time_base

    def write(frame: Any, draft: Future[Any]) -> None:
        writer.add_frame(frame, change.finish(draft.result()))

    with ThreadPoolExecutor(change.threads) as drafters, ThreadPoolExecutor(1) as in_order:
        for item, pixels in _read(av, reader, span):
            if pixels is None:
                in_order.submit(writer.add_sound, item)
                continue
            writing.append(in_order.submit(write, item, drafters.submit(change.begin, pixels)))
            if len(writing) > change.threads + _FRAMES_AHEAD:
                writing.popleft().result()
            yield min(1.0, ((item.time or 0) - origin) / (min(span.end, whole) - span.start))
        if not writing:
            raise UserError(
                f"The video has no frames that can be read{' there' * (span != Span())}."
            )
        for written in writing:
            written.result()
    writer.finish()


def _read(av: Any, reader: Any, span: Span) -> Iterator[tuple[Any, Pixels | None]]:
    """The span's frames with their upright pixels, and its sound, timed from its start."""
    converter = av.video.reformatter.VideoReformatter()
    origin = (reader.start_time or 0) / av.time_base
    first, last = origin + span.start if span.start else -math.inf, origin + span.end
    if span.start > _SEEK_MARGIN:
        reader.seek(int((first - _SEEK_MARGIN) * av.time_base))
    for item in _frames_and_sound(av, reader):
        is_frame = isinstance(item, av.VideoFrame)
        time = origin if item.pts is None else float(item.pts * item.time_base) + _ROUNDING
        if is_frame and time > last + _MOST_INTERLEAVING:
            return
        if not first <= time < last:
            continue
        if span.start:
            item.pts -= (shift := int(first / item.time_base))
            if not is_frame and item.dts is not None:
                item.dts -= shift
        if is_frame:
            pixels = converter.reformat(item, format="rgb24", **_precise(av)).to_ndarray()
            yield item, np.rot90(pixels, round(item.rotation / 90))
        else:
            yield item, None


def _frames_and_sound(av: Any, reader: Any) -> Iterator[Any]:
    video = reader.streams.video[0]
    video.thread_type, shown, reached = "AUTO", -math.inf, 0.0
    for packet in reader.demux():
        if packet.pts is not None:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is video:
            for frame in packet.decode():
                if (frame.time or 0) < shown - _MOST_JITTER:
                    raise UserError(
                        f"The video's clock jumps back at {shown:.1f} s, as it does in files that "
                        "were joined end to end. Give the parts, or join them with an editor."
                    )
                shown = frame.time or 0
                yield frame
        elif packet.stream.type == "audio" and packet.size:
            yield packet
    if 0 < reached < 0.9 * (length := (reader.duration or 0) / av.time_base) - _MOST_JITTER:
        raise UserError(
            f"The video is cut short: it has {reached:.1f} of its {length:.1f} seconds."
        )


def _precise(av: Any) -> dict[str, Any]:
    """FFmpeg's quickest conversion rounds down, which would darken the picture."""
    flags = av.video.reformatter.Interpolation
    return {
        "interpolation": flags.BILINEAR | flags.ACCURATE_RND | flags.FULL_CHR_H_INT,
        "threads": 1,
    }


class _Writer:
    def __init__(self, av: Any, reader: Any, container: Any, codec: Any) -> None:
        self._av, self._container, self._source = av, container, reader.streams.video[0]
        self._converter = av.video.reformatter.VideoReformatter()
        rate = self._source.average_rate or self._source.guessed_rate
        self._video = container.add_stream(
            codec[0], rate, codec[1], time_base=self._source.time_base
        )
        try:
            self._sound = {
                s.index: container.add_stream_from_template(s) for s in reader.streams.audio
            }
        except ValueError as error:
            raise UserError(f"The sound cannot be copied: {error}. Write a .mkv file.") from None
        self._sound_packets: list[Any] = []
        self._durations: dict[int, int] = {}
        self._next_time: int | None = None

    def add_frame(self, like: Any, pixels: Pixels) -> None:
        self._mux(self._video.encode(self._frame(like, pixels)))
        self._container.mux(self._sound_packets)
        self._sound_packets = []

    def add_sound(self, packet: Any) -> None:
        """It waits for the next frame, because nothing can be written until the first has come."""
        packet.stream = self._sound[packet.stream.index]
        self._sound_packets.append(packet)

    def finish(self) -> None:
        self._mux(self._video.encode())
        self._container.mux(self._sound_packets)

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, packet.duration)
            self._container.mux(packet)

    def _frame(self, like: Any, pixels: Pixels) -> Any:
        context = self._video.codec_context
        if self._next_time is None:
            self._set_up(like, *pixels.shape[:2])
        frame = self._converter.reformat(
            self._av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "rgb24"),
            context.width,
            context.height,
            context.pix_fmt,
            dst_colorspace=context.colorspace,
            dst_color_range=context.color_range,
            **_precise(self._av),
        )
        times = [time for time in (like.pts, self._next_time) if time is not None]
        frame.pts, frame.time_base = max(times, default=0), self._source.time_base
        self._next_time = frame.pts + (1 if like.pts is not None else like.duration or 1)
        self._durations[frame.pts] = like.duration
        return frame

    def _set_up(self, like: Any, height: int, width: int) -> None:
        context = self._video.codec_context
        context.width, context.height, context.thread_type = width, height, "AUTO"
        context.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        for tag in () if like.format.is_rgb else _COLOUR_TAGS:
            setattr(context, tag, getattr(like, tag))
        if aspect := self._source.sample_aspect_ratio:
            context.sample_aspect_ratio = 1 / aspect if round(like.rotation / 90) % 2 else aspect
