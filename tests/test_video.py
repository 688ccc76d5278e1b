from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from helpers import hazed, real_photo

import raydehaze
from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import psnr
from raydehaze.imaging.planes import Planes
from raydehaze.imaging.resize import resize
from raydehaze.imaging.video.frames import planes_of
from raydehaze.imaging.video.reading import open_video
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer
from raydehaze.inference.model import Model
from raydehaze.inference.temporal import TemporalDehazer
from raydehaze.storage.location import Location
from raydehaze.workflows.dehaze import dehaze

TIMES = [0, 40, 80, 200, 240, 250, 400, 440]  # Milliseconds, unevenly apart.
SCENES = [hazed(resize(real_photo(name), 96, 128)) for name in ("coffee.png", "rocket.jpg")]


def write_clip(path, picture=SCENES[0], rotation=0):
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", 25, {"crf": "10"}, time_base=Fraction(1, 1000))
        codec = video.codec_context
        codec.height, codec.width = picture.shape[:2]
        codec.pix_fmt = "yuv444p" if codec.width % 2 else "yuv420p"
        codec.colorspace = 1  # BT.709
        video.set_display_rotation(rotation)
        sound = container.add_stream("aac", 8000, layout="mono")
        tone = av.AudioFrame.from_ndarray(np.sin(np.arange(4000, dtype="f4"))[None], "fltp", "mono")
        tone.sample_rate, tone.pts = 8000, 0
        container.mux(sound.encode(tone) + sound.encode())
        for time in TIMES:
            frame = av.VideoFrame.from_ndarray(picture).reformat(None, None, codec.pix_fmt, None, 1)
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return str(path)


def read_clip(file):
    with av.open(file) as container:
        frames, sound = [], []
        for packet in container.demux():
            if packet.stream.type == "video":
                frames += packet.decode()
            elif packet.size:
                sound.append(bytes(packet))
    return frames, sound


@pytest.mark.parametrize(("name", "columns", "turns"), [("a.mp4", 128, 0), ("a.mkv", 127, 1)])
def test_timing_sound_colour_and_orientation_are_kept(tmp_path, s3, name, columns, turns):
    picture = np.ascontiguousarray(SCENES[0][:, :columns])
    clip = write_clip(tmp_path / "in.mp4", picture, 90 * turns)
    (s3 / "in.mp4").write(Location.of(clip).read())
    assert dehaze("hazy", (s3 / "in.mp4").uri, (s3 / name).uri)["images"] == len(TIMES)
    (before, sound), (after, copied) = read_clip(clip), read_clip((s3 / name).open())
    assert [round(1000 * (frame.time - after[0].time)) for frame in after] == TIMES
    assert (copied, after[0].colorspace, after[0].rotation) == (sound, 1, 0)
    shown, expected = after[-1].to_ndarray(format="rgb24"), before[-1].to_ndarray(format="rgb24")
    assert psnr(shown, np.rot90(expected, turns)) > 36
    assert np.abs(shown.mean((0, 1)) - expected.mean((0, 1))).max() < 1


def test_a_broken_video_leaves_no_file(tmp_path):
    clip = Location.of(write_clip(tmp_path / "in.mp4"))
    clip.write(clip.read()[:3000])
    with pytest.raises(UserError, match=r"Cannot read .*in.mp4"):
        dehaze("hazy", clip.uri, str(tmp_path / "out.mp4"))
    assert [path.name for path in tmp_path.iterdir()] == ["in.mp4"]


@pytest.mark.parametrize(
    ("name", "message"), [("cut.mkv", "cut short"), ("joined.ts", "jumps back")]
)
def test_a_video_whose_time_is_broken_is_refused(tmp_path, name, message):
    with av.open(str(tmp_path / name), "w") as container:
        video = container.add_stream("mpeg2video", 25, width=128, height=96, gop_size=1)
        for frame in [*(av.VideoFrame.from_ndarray(SCENES[0]) for _ in range(50)), None]:
            container.mux(video.encode(frame))
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) // 2] if name == "cut.mkv" else 2 * whole)
    with pytest.raises(UserError, match=message):
        dehaze("hazy", str(tmp_path / name), str(tmp_path / "out.mp4"))


class Jumpy(Model):
    """Stretches the contrast by an amount that jumps, as a network's does."""

    def predict(self, hazy, steps=None, seed=0):
        jump = torch.sin(1e4 * hazy.mean())
        return (hazy - hazy.mean()) * 1.5 + 0.45 + 0.03 * jump


@pytest.mark.parametrize("working_size", [None, 48])
def test_drifting_exposure_adds_no_flicker_and_a_cut_starts_afresh(working_size):
    plain = Dehazer(Jumpy(None), working_size, Compute.choose("cpu", "fp32"))
    smoothed, random = TemporalDehazer(plain), np.random.default_rng(0)
    frames = [
        (SCENES[0] * (1 - 0.002 * n) + random.normal(0, 1, SCENES[0].shape)).astype(np.uint8)
        for n in range(30)
    ]
    flicker = [
        np.diff([each.mean() for each in results]).std()
        for results in (list(smoothed(frames)), plain(frames))
    ]
    assert flicker[0] < flicker[1] / 5
    assert smoothed.cuts == 0
    assert psnr(list(smoothed(frames[-3:] + SCENES[1:] * 5))[3], plain(SCENES[1])) > 60
    assert smoothed.cuts == 1


@pytest.mark.parametrize(("start", "duration"), [(0.2, 0.2), ("0:00.2", "0.2s")])
def test_a_preview_has_only_its_span_and_starts_at_zero(tmp_path, start, duration):
    source, out = write_clip(tmp_path / "in.mp4"), str(tmp_path / "out.mp4")
    assert dehaze("hazy", source, out, start=start, duration=duration)["images"] == 3
    (frames, sound), (_, whole_sound) = read_clip(out), read_clip(source)
    assert [round(1000 * frame.time) for frame in frames] == [0, 40, 50]
    assert 0 < len(sound) < len(whole_sound) - 1
    assert set(sound) <= set(whole_sound)


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ({"start": 9}, "past its end"),
        ({"start": "-1"}, "MM:SS"),
        ({"duration": 0}, "above"),
    ],
)
def test_a_span_that_cannot_be_had_is_named(tmp_path, span, message):
    with pytest.raises(UserError, match=message):
        dehaze("hazy", write_clip(tmp_path / "in.mp4"), str(tmp_path / "out.mp4"), **span)
    with pytest.raises(UserError, match="for a video"):
        dehaze("hazy", str(tmp_path), str(tmp_path / "out"), start=1)


def colour_formulas(matrix, is_full_range):
    """Of BT.709 or BT.601: RGB is (YCbCr - zero) @ factors."""
    a, b, c, d = (1.5748, 0.1873, 0.4681, 1.8556) if matrix == 1 else (1.402, 0.3441, 0.7141, 1.772)
    spans = np.array([[255]] * 3 if is_full_range else [[219], [224], [224]])
    zero = np.array([0 if is_full_range else 16, 128, 128])
    return zero, np.array([[1, 1, 1], [0, -b, d], [a, -c, 0]]) * 255 / spans


@pytest.mark.parametrize(("matrix", "levels", "turns"), [(1, 1, 0), (2, 0, 1), (6, 2, 2)])
def test_planes_give_the_picture_that_rgb_gives(tmp_path, matrix, levels, turns):
    picture = hazed(resize(real_photo("coffee.png"), 720, 1084), noise=0)
    with av.open(path := str(tmp_path / "in.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "5"}, width=1084, height=720)
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, levels
        stream.set_display_rotation(90 * turns)
        frame = av.VideoFrame.from_ndarray(picture)
        frame = frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=levels)
        container.mux(stream.encode(frame) + stream.encode())
    with open(path, "rb") as file, open_video(file, "") as video:
        [frame] = video.frames()
    planes, (zero, factors) = planes_of(frame), colour_formulas(matrix, levels == 2)
    given = frame.to_ndarray().astype(np.float32)
    chroma = [resize(each, 720, 1084) for each in given[720:].reshape(2, 360, -1)]
    rgb = np.rot90((np.dstack([given[:720], *chroma]) - zero) @ factors, turns).clip(0, 255)

    dehazer = raydehaze.load(precision="fp32")
    [quick], [exact] = (TemporalDehazer(dehazer)([each]) for each in (planes, rgb.astype("f4")))

    luma, *chroma = (exact @ np.linalg.inv(factors) + zero).transpose(2, 0, 1)
    chroma = [each.reshape(len(each) // 2, 2, -1, 2).mean((1, 3)) for each in chroma]
    for found, expected in zip((quick.luma, quick.blue, quick.red), (luma, *chroma), strict=True):
        assert psnr(found, expected) > 50
    assert psnr(quick.luma, planes.luma) < 30


def test_the_network_sees_every_frame_only_where_the_picture_jumps():
    seen = []
    model = Jumpy(None)
    model.predict = lambda hazy, *_: seen.append(hazy) or hazy
    dehazer = Dehazer(model, 48, Compute.choose("cpu", "fp32"))
    assert len(list(TemporalDehazer(dehazer)(SCENES[:1] * 13))) == 13
    assert len(seen) == 3
    list(TemporalDehazer(dehazer, threads=2)(np.roll(SCENES[0], 30 * n, 1) for n in range(13)))
    assert len(seen) == 3 + 13


def test_a_grey_video_stays_grey():
    luma = hazed(resize(real_photo("coffee.png"), 400, 604))[..., 1].copy()
    none = np.full((200, 302), 128, np.uint8)
    [result] = TemporalDehazer(raydehaze.load())([Planes(luma, none, none, (0.299, 0.114), False)])
    assert (result.blue == 128).all()
    assert (result.red == 128).all()
    assert psnr(result.luma, luma) < 35
