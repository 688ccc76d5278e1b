"""Video as cameras, phones and recorders write it."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.subtitles.subtitle import SubtitleSet
from helpers import hazed, photo, real_photo

import raydehaze
from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import psnr
from raydehaze.imaging.resize import resize

CLEAR = resize(real_photo("coffee.png"), 144, 192)
HAZY = hazed(CLEAR)
SUBTITLE_HEADER = b"""[Script Info]
ScriptType: v4.00+
[V4+ Styles]
Format: Name, Fontname, Fontsize
Style: Default,Arial,16
[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""


def write(path, codec="libx264", layout="yuv420p", pictures=(HAZY,) * 12, **given):
    rate = given.get("rate", 25)
    with av.open(str(path), "w", given.get("container")) as file:
        file.metadata.update(given.get("tags", {}))
        video = file.add_stream(codec, rate, given.get("options"))
        context = video.codec_context
        context.height, context.width, context.pix_fmt = *pictures[0].shape[:2], layout
        packets = given.get("prepare", lambda *_: None)(file, video) or []
        if sound := given.get("sound"):
            track = file.add_stream(sound, 48000, layout="stereo", bit_rate=96000)
            track.metadata["language"] = "fra"
            tone = (8000 * np.sin(np.arange(24000) / 9)).astype(np.int16).repeat(2)
            frame = av.AudioFrame.from_ndarray(tone[None], "s16", "stereo")
            frame.sample_rate, frame.pts, frame.time_base = 48000, 0, Fraction(1, 48000)
            packets += track.encode(frame) + track.encode()
        for time, picture in enumerate(pictures):
            source = "rgb24" if picture.dtype == np.uint8 else "rgb48le"
            frame = av.VideoFrame.from_ndarray(picture, source).reformat(format=layout)
            frame.pts, frame.time_base = time, Fraction(1, rate)
            packets += video.encode(frame)
        file.mux(packets + video.encode())
    return path


def dehazed(source, ending="mp4", model="hazy", **options):
    out = source.with_name(f"result.{ending}")
    notes = " ".join(raydehaze.dehaze(model, source, out, **options)["notes"])
    with av.open(out) as file:
        return out, list(file.decode(video=0)), notes


def rgb(frame):
    return frame.to_ndarray(format="rgb24")


B_FRAMES = {"x264-params": "bframes=3:b-adapt=0"}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mxf", {"codec": "mpeg2video", "layout": "yuv422p"}),
        ("a.flv", {}),
        ("a.h264", {"options": B_FRAMES}),
        ("a.avi", {"options": B_FRAMES, "rate": 10}),
        ("a.recording", {"container": "nut"}),
    ],
)
def test_any_container_keeps_its_frames_in_order_and_on_time(tmp_path, name, settings):
    pictures = [HAZY // 2 + 10 * number for number in range(12)]
    _, frames, _ = dehazed(write(tmp_path / name, pictures=pictures, **settings))
    assert np.diff([f.time for f in frames]) == pytest.approx([1 / settings.get("rate", 25)] * 11)
    assert np.diff([rgb(frame).mean() for frame in frames]).min() > 5


def test_a_link_to_a_blob_is_read_by_the_links_name(tmp_path):
    (link := tmp_path / "clip.mp4").symlink_to(write(tmp_path / "0a1b", container="mp4"))
    assert raydehaze.dehaze("hazy", link, tmp_path / "out")["out"].endswith("out/clip.mp4")


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "private.ts").parent)
    (playlist := tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.ts\n")
    with pytest.raises(UserError, match="Cannot"):
        dehazed(playlist)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_turned_or_flipped_video_comes_out_as_a_player_shows_it(tmp_path, turns, mirrored):
    def flag(_, video):
        video.set_display_rotation(90 * turns, hflip=mirrored)

    _, frames, _ = dehazed(write(tmp_path / "a.mp4", pictures=[HAZY] * 2, prepare=flag))
    assert psnr(rgb(frames[0]), np.rot90(HAZY, turns)[:, :: -1 if mirrored else 1].copy()) > 28


def test_ten_bits_stay_ten_bits_and_hdr_stays_hdr(tmp_path):
    def tag(_, video):
        video.codec_context.color_trc, video.codec_context.color_primaries = 18, 9

    def luma(frame):
        return np.frombuffer(frame.planes[0], np.uint16)[:192].astype(int)

    ramp = np.tile(np.linspace(30000, 40000, 192).astype(np.uint16)[:, None], (144, 1, 3))
    settings = {"pictures": [ramp] * 3, "prepare": tag, "options": {"crf": "0"}}
    source = write(tmp_path / "a.mp4", layout="yuv420p10le", **settings)
    _, (frame, *_), _ = dehazed(source)
    assert (frame.format.name, frame.color_trc, frame.color_primaries) == ("yuv420p10le", 18, 9)
    with av.open(source) as file:
        assert np.abs(luma(frame) - luma(next(file.decode(video=0)))).mean() < 0.8
    assert len(set(luma(frame))) > 70  # 8 bits would give 35.
    with pytest.raises(UserError, match="It is HDR"):
        dehazed(source, "webm")


def test_interlaced_video_gives_a_frame_for_each_field_with_no_combs(tmp_path):
    wide, pictures = photo(0, 144, 400), []
    for number in range(6):
        pictures.append(picture := wide[:, 24 * number :][:, :192].copy())
        picture[::2] = wide[::2, 24 * number + 12 :][:, :192]
    options = {"flags": "+ildct+ilme", "crf": "10"}  # The bottom field comes first.
    _, frames, notes = dehazed(write(tmp_path / "a.mts", pictures=pictures, options=options))
    assert np.diff([frame.time for frame in frames]) == pytest.approx([0.02] * 11)
    for field in (4, 5):
        expected = wide[:, 12 * field :][:, :192]
        assert psnr(rgb(frames[field]), expected) > psnr(pictures[2], expected) + 2
    assert "deinterlaced" in notes


@pytest.mark.parametrize(
    ("source", "ending"), [("mkv", "mkv"), ("mkv", "mp4"), ("mp4", "mkv"), ("mp4", "mov")]
)
def test_time_place_chapters_languages_and_subtitles_are_kept(tmp_path, source, ending):
    def add(file, _):
        chapter = {"id": 1, "start": 0, "end": 9, "time_base": Fraction(1, 25)}
        file.set_chapters([chapter | {"metadata": {"title": "Harbour"}}])
        track = file.add_stream("subrip" if source == "mkv" else "mov_text")
        track.metadata["language"], context = "deu", track.codec_context
        context.subtitle_header, context.time_base = SUBTITLE_HEADER, Fraction(1, 1000)
        packet = context.encode_subtitle(SubtitleSet.create(b"0,0,Default,,0,0,0,,Nebel", 0, 200))
        packet.stream, packet.time_base = track, context.time_base
        packet.pts, packet.dts, packet.duration = 100, 100, 200
        return [packet]

    tags = {"creation_time": "2020-01-02T03:04:05.000000Z", "location": "+01.0000+004.0000/"}
    tags["timecode"] = "01:02:03:04"
    clip = write(tmp_path / f"a.{source}", sound="aac", tags=tags, prepare=add)
    out, _, notes = dehazed(clip, ending)
    with av.open(out) as file:
        found = {k.lower(): v for s in (file, *file.streams) for k, v in s.metadata.items()}
        assert ({name: found[name] for name in tags}, notes) == (tags, "")
        assert [chapter["metadata"]["title"] for chapter in file.chapters()] == ["Harbour"]
        languages = file.streams.audio[0].language, file.streams.subtitles[0].language
        assert languages in [("fra", "deu"), ("fra", "ger")]
        [line] = [p for p in file.demux(subtitles=0) if b"Nebel" in bytes(p)]
        assert float(line.duration * line.time_base) == pytest.approx(0.2)
    with av.open(dehazed(clip, ending, strip_metadata=True)[0]) as file:
        names = {name.lower() for each in (file, *file.streams) for name in each.metadata}
        assert not any([names & tags.keys(), file.streams.subtitles, file.chapters()])


@pytest.mark.parametrize("ending", ["mp4", "mkv", "webm"])
@pytest.mark.parametrize(
    ("name", "codec", "sound"), [("a.wmv", "wmv2", "wmav2"), ("a.m2ts", "libx264", "pcm_bluray")]
)
def test_sound_that_cannot_be_copied_is_converted(tmp_path, name, codec, sound, ending):
    out, _, notes = dehazed(write(tmp_path / name, codec, sound=sound), ending)
    with av.open(out) as file:
        frames = list(file.decode(audio=0))
    assert sum(frame.samples for frame in frames) == pytest.approx(24000, abs=4100)
    assert frames[len(frames) // 2].to_ndarray().any()
    assert f"({sound}) is converted" in notes


def test_a_track_that_cannot_be_decoded_is_left_out_and_named(tmp_path):
    clip = write(tmp_path / "a.mkv", sound="flac")
    clip.write_bytes(clip.read_bytes().replace(b"A_FLAC", b"A_APAC"))
    _, frames, notes = dehazed(clip)
    assert (len(frames), notes) == (12, "Its audio track 1 is left out: FFmpeg cannot decode it.")


def test_a_folders_videos_are_done_once(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("a.mp4", "b.avi"):
        write(folder / name)
    first, second = (raydehaze.dehaze("hazy", folder, tmp_path / "out") for _ in range(2))
    assert (first["videos"], first["skipped"], second["skipped"]) == (2, 0, 2)
    assert {path.name for path in tmp_path.glob("out/[ab]*")} == {"a.mp4", "b.avi.mkv"}


def test_curate_pairs_the_frames_of_a_video(tmp_path):
    clip = write(tmp_path / "cam.h264", pictures=[CLEAR] * 2 + [HAZY] * 3, options={"crf": "8"})
    assert raydehaze.curate(clip, tmp_path / "pairs")["pairs"] == 3
    assert raydehaze.prepare(str(tmp_path / "pairs"), tmp_path / "shards")["pairs"] == 3
    assert not (tmp_path / "pairs/.stills").exists()
