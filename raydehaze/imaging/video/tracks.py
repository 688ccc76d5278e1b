"""Carries all of a video but its picture into another file, and names what that cannot hold."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from raydehaze.imaging.span import Span
from raydehaze.imaging.video.reading import Video

Carrier = Callable[[Any], list[Any]]  # From an input's packet, or None at the end, to the output's.
# Tags that describe the old file's own encoding.
_STALE_TAGS = re.compile(
    "encoder|major_brand|minor_version|compatible_brands|vendor_id|duration|bps|number_of|_stat",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Holds:
    """Our own lists: FFmpeg accepts codecs that it then cannot write, or no one plays."""

    sound: str  # The encoder for whatever cannot be copied.
    subtitles: str
    copied: str


# These have two codes each, and FFmpeg writes only one of them to a .mov file.
_QUICKTIME_LANGUAGES = {
    "deu": "ger",
    "fre": "fra",
    "nld": "dut",
    "ell": "gre",
    "zho": "chi",
    "ces": "cze",
    "fas": "per",
    "ron": "rum",
}
_MOST_CHANNELS, _OPUS_LAYOUTS = 8, {3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1"}
_EVERYDAY = "aac mp3 ac3 eac3 alac"
_PCM = "pcm_s16le pcm_s16be pcm_s24le pcm_s24be pcm_s32le pcm_f32le"
_MP4 = _Holds("aac", "mov_text", f"{_EVERYDAY} opus flac mov_text")
_HOLDS = {
    ".mp4": _MP4,
    ".m4v": _Holds("aac", "mov_text", "aac ac3 alac mov_text"),
    ".mov": _Holds("aac", "mov_text", f"{_EVERYDAY} {_PCM} mov_text"),
    ".webm": _Holds("libopus", "webvtt", "opus vorbis webvtt"),
    ".mkv": _Holds(
        "flac",
        "subrip",
        f"{_EVERYDAY} {_PCM} opus flac vorbis mp2 dts truehd subrip ass webvtt dvd_subtitle "
        "dvb_subtitle hdmv_pgs_subtitle",
    ),
}


def carry_tracks(
    video: Video, output: Any, suffix: str, strips: bool, notes: list[str]
) -> dict[int, Carrier]:
    """By the input's stream index."""
    holds, carriers = _HOLDS[suffix], {}
    for stream in (each for each in video.container.streams if each is not video.stream):
        decoder = getattr(stream, "codec_context", None)
        codec = decoder.codec.canonical_name if decoder else ""
        label = f"Its {stream.type} track {stream.index}" + f" ({codec})" * bool(codec)
        is_copied = codec in holds.copied.split() or (stream.type, suffix) == ("attachment", ".mkv")
        if codec == "mp3" and suffix == ".mp4" and stream.sample_rate < 16000:
            is_copied = False
        if strips and stream.type in ("subtitle", "attachment"):
            notes.append(f"{label} is stripped: drones write their place there")
            continue
        if is_copied:
            track = output.add_stream_from_template(stream)
            carriers[stream.index] = _copier(track)
        elif decoder and stream.type == "audio" and decoder.sample_rate:
            track, carriers[stream.index] = _sound_converter(stream, output, holds.sound)
            fewer = f", in {_MOST_CHANNELS} channels" * (decoder.channels > _MOST_CHANNELS)
            notes.append(
                f"{label} is converted to {track.codec_context.codec.canonical_name}{fewer}"
            )
        elif decoder and stream.type == "subtitle" and decoder.codec.text_sub:
            track, carriers[stream.index] = _text_converter(stream, output, holds.subtitles)
        else:
            # An MP4's tracks of the timecode and of the chapters' titles are made anew.
            if "timecode" not in stream.metadata and stream.discard.name != "all":
                cause = f"{suffix} is written without it" if decoder else "FFmpeg cannot decode it"
                notes.append(f"{label} is left out: {cause}")
            continue
        track.metadata.update(track_tags(stream, strips))
        if suffix == ".mov" and stream.language in _QUICKTIME_LANGUAGES:
            track.metadata["language"] = _QUICKTIME_LANGUAGES[stream.language]
        track.disposition = stream.disposition
    return carriers


def description_of(video: Video, span: Span, notes: list[str]) -> dict[str, str]:
    """Its time, place, timecode and other tags."""
    timecodes = [
        s.metadata["timecode"] for s in video.container.streams if "timecode" in s.metadata
    ]
    tags = {"timecode": timecodes[0]} if timecodes else {}
    tags |= _tags(video.container)
    if "creation_time" in tags:  # FFmpeg joins it with its copy among a phone's own tags.
        tags["creation_time"] = tags["creation_time"].partition(";")[0]
    if span.start and tags.pop("timecode", None):
        notes.append("Its timecode is left out of a part")
    return tags


def chapters_of(video: Video, span: Span) -> list[Any]:
    chapters = []
    for chapter in video.container.chapters():
        unit = chapter["time_base"]
        start = max(chapter["start"] * unit, span.start) - span.start
        end = min(chapter["end"] * unit, span.end) - span.start
        if start < end:
            chapters.append(chapter | {"start": round(start / unit), "end": round(end / unit)})
    return chapters


def lost_tags(tags: dict[str, str], written: Path) -> list[str]:
    """Read back, because each container takes its own few."""
    with av.open(written) as file:
        kept = {name.lower() for each in (file, *file.streams) for name in each.metadata}
    return sorted(name for name in tags if name.lower() not in kept and "-" not in name)


def track_tags(stream: Any, strips: bool) -> dict[str, str]:
    kept = ["language"] if strips else ["language", "title"]
    return {name: text for name, text in stream.metadata.items() if name.lower() in kept}


def _tags(holder: Any) -> dict[str, str]:
    tags = holder.metadata.items()
    return {name: text for name, text in tags if not _STALE_TAGS.match(name)}


def _copier(track: Any) -> Carrier:
    def copy(packet: Any) -> list[Any]:
        if packet is not None:
            packet.stream = track
        return [] if packet is None else [packet]

    return copy


def _sound_converter(stream: Any, output: Any, encoder: str) -> tuple[Any, Carrier]:
    decoder = stream.codec_context
    rates = av.Codec(encoder, "w").audio_rates or [decoder.sample_rate]
    rate = decoder.sample_rate if decoder.sample_rate in rates else 48000
    channels = min(decoder.channels, _MOST_CHANNELS)
    layout = _OPUS_LAYOUTS.get(channels) if encoder == "libopus" else None
    layout = layout or f"{channels}c"
    track = output.add_stream(encoder, rate, layout=layout, bit_rate=96000 * channels)
    if encoder == "flac" and decoder.format.bits > 16:
        track.codec_context.format = "s32"

    def convert(packet: Any) -> list[Any]:
        frames = decoder.decode(packet) + [None] * (packet is None)
        return [each for frame in frames for each in track.encode(frame)]

    return track, convert


def _text_converter(stream: Any, output: Any, encoder: str) -> tuple[Any, Carrier]:
    decoder, track = stream.codec_context, output.add_stream(encoder)
    decoder.open(strict=False)
    track.codec_context.subtitle_header = decoder.subtitle_header
    track.codec_context.time_base = Fraction(1, 1000)

    def convert(packet: Any) -> list[Any]:
        if packet is None or not (text := decoder.decode2(packet)):
            return []
        new = track.codec_context.encode_subtitle(text)
        new.stream, new.time_base = track, packet.time_base
        new.pts, new.dts, new.duration = packet.pts, packet.pts, packet.duration
        return [new]

    return track, convert
