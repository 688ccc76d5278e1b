"""Passes a video's frames through a function, in constant memory, and keeps all else."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
from av.video.reformatter import VideoReformatter

from raydehaze.errors import UserError, abridge
from raydehaze.imaging.picture import HDR_TRANSFERS, Levels
from raydehaze.imaging.planes import Planes
from raydehaze.imaging.span import Span
from raydehaze.imaging.video import tracks
from raydehaze.imaging.video.frames import as_frame, planes_of
from raydehaze.imaging.video.reading import PRECISE, Video, is_deep, is_turned

H264 = ("libx264", {"preset": "superfast", "crf": "19"})
_HEVC = ("libx265", {"preset": "ultrafast", "crf": "18", "x265-params": "log-level=none"})
_VP9 = ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "24", "b": "0"})
_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
_OF_THE_GRADE = ("MASTERING_DISPLAY", "CONTENT_LIGHT", "DOVI", "DYNAMIC_HDR")
_FRAMES_AHEAD = 2


@dataclass(frozen=True)
class Change:
    apply: Callable[[Iterator[Any]], Iterator[Any]]  # From frames to results, which may lag.
    takes_planes: Callable[[int, int], bool]  # Of this height and width. Otherwise it gets RGB.
    span: Span = Span()
    strips_metadata: bool = False


def transform(video: Video, target: Path, change: Change, notes: list[str]) -> Iterator[float]:
    """Yields the share that is done, after each frame. `notes` gets what is lost or converted."""
    span, waiting = change.span, deque[Any]()
    origin, length = 0 if span.start else video.origin, min(span.end, video.seconds) - span.start
    tags = {} if change.strips_metadata else tracks.description_of(video, span, notes)
    # Only so does an MP4 take a phone's own tags, such as its place.
    has_own_tags = any("." in name or name == "make" for name in tags)
    options = {"movflags": "use_metadata_tags"} if has_own_tags else {}
    with av.open(str(target), "w", container_options=options) as output:
        output.metadata.update(tags)
        writer = _Writer(video, output, target.suffix.lower(), change.strips_metadata, notes)
        output.set_chapters([] if change.strips_metadata else tracks.chapters_of(video, span))

        def pictures() -> Iterator[Levels | Planes]:
            for item in video.items(span):
                if isinstance(item, av.VideoFrame):
                    waiting.append(item)
                    planes = change.takes_planes(item.height, item.width) and planes_of(item)
                    yield planes or video.levels(item)
                else:
                    writer.packets.append(item)

        def write(result: Levels | Planes) -> float:
            writer.add_frame(like := waiting.popleft(), result)
            return min(1.0, ((like.time or 0) - origin) / length)

        with ThreadPoolExecutor(1) as in_order:
            yield from in_order.map(write, change.apply(pictures()), buffersize=_FRAMES_AHEAD)
        if not writer.has_frames:
            raise UserError(f"It has no frames that can be read{' there' * (span != Span())}.")
        writer.finish()
    notes += ["It is deinterlaced, with a frame for each field"] * video.was_interlaced
    if lost := tracks.lost_tags(tags, target):
        notes.append(f"{target.suffix} is written without its tags {abridge(lost, 3)}")


class _Writer:
    def __init__(
        self, video: Video, output: Any, suffix: str, strips: bool, notes: list[str]
    ) -> None:
        self._video, self._output, self._suffix, self._notes = video, output, suffix, notes
        self._converter, self._strips = VideoReformatter(), strips
        self.packets = deque[Any]()  # Of other tracks. Nothing can be written before a frame.
        self._track: Any = None
        self._carriers: dict[int, tracks.Carrier] = {}
        self._durations: dict[int, int] = {}
        self._next_time = -(2**62)

    @property
    def has_frames(self) -> bool:
        return self._track is not None

    def add_frame(self, like: Any, levels: Levels | Planes) -> None:
        if self._track is None:
            self._set_up(like, *levels.shape[:2])
        self._mux(self._track.encode(self._frame(like, levels)))

    def finish(self) -> None:
        self._mux(self._track.encode())
        for carry in self._carriers.values():
            self._write(carry(None))

    def _mux(self, pictures: list[Any]) -> None:
        for packet in pictures:
            packet.duration = self._durations.pop(packet.pts, packet.duration)
            self._write(packet)
        while self.packets:
            if carry := self._carriers.get((packet := self.packets.popleft()).stream.index):
                self._write(carry(packet))

    def _write(self, packets: Any) -> None:
        try:
            self._output.mux(packets)
        except av.FFmpegError as error:
            advice = " A .mkv file holds the most." * (self._suffix != ".mkv")
            raise UserError(f"Its result cannot be written: {error.strerror}.{advice}") from None

    def _frame(self, like: Any, levels: Levels | Planes) -> Any:
        context, unit = self._track.codec_context, self._video.time_base
        frame = self._converter.reformat(
            as_frame(levels, like),
            context.width,
            context.height,
            context.pix_fmt,
            dst_colorspace=context.colorspace,
            dst_color_range=context.color_range,
            **PRECISE,
        )
        time = max(round(like.pts * like.time_base / unit), self._next_time)
        frame.pts, frame.time_base, self._next_time = time, unit, time + 1
        self._durations[time] = round(like.duration * like.time_base / unit)
        return frame

    def _set_up(self, like: Any, height: int, width: int) -> None:
        source, is_webm = self._video.stream, self._suffix == ".webm"
        keeps_depth = is_deep(like) and not is_webm
        self._name_losses(like, keeps_depth)
        codec, options = _VP9 if is_webm else _HEVC if keeps_depth else H264
        rate = (source.average_rate or source.guessed_rate or 25) * (1 + self._video.was_interlaced)
        self._track = self._output.add_stream(codec, rate, options, time_base=self._video.time_base)
        self._track.metadata.update(tracks.track_tags(source, self._strips))
        context = self._track.codec_context
        context.width, context.height, context.thread_type = width, height, "AUTO"
        layout = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        context.pix_fmt = f"{layout}10le" if keeps_depth else layout
        if keeps_depth and self._suffix != ".mkv":
            context.codec_tag = "hvc1"  # Apple's players take no other.
        for tag in _COLOUR_TAGS[2 * like.format.is_rgb :]:
            setattr(context, tag, getattr(like, tag))
        if aspect := source.sample_aspect_ratio:
            context.sample_aspect_ratio = 1 / aspect if is_turned(like) else aspect
        self._carriers = tracks.carry_tracks(
            self._video, self._output, self._suffix, self._strips, self._notes
        )

    def _name_losses(self, like: Any, keeps_depth: bool) -> None:
        if is_deep(like) and not keeps_depth and like.color_trc in HDR_TRANSFERS:
            raise UserError("It is HDR, and .webm is written in 8 bits. Write a .mp4 or .mkv file.")
        if (bits := like.format.components[0].bits) > (written := 10 if keeps_depth else 8):
            self._notes.append(f"Its {bits} bits are written as {written}")
        has_finer_colour = like.format.is_rgb or like.format.chroma_height(2) == 2
        if has_finer_colour and like.format.components[1:] and not (like.width | like.height) % 2:
            self._notes.append("Its colour is written at half size, as 4:2:0")
        if any(each.is_alpha for each in like.format.components):
            self._notes.append("Its transparency is left out")
        if any(kind.name.startswith(_OF_THE_GRADE) for kind in like.side_data):
            self._notes.append(
                "Its Dolby Vision or HDR10 light levels no longer hold, and are left out"
            )
