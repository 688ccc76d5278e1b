"""1080p video through `dehaze`: its speed, its memory, its flicker and what its short cuts cost."""

import itertools
import statistics
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

import raydehaze
from benchmarks.inputs import Options, read_pairs
from benchmarks.measuring import (
    PROGRAM,
    at_least,
    at_most,
    figure,
    seconds_of,
    watch,
)
from raydehaze.evaluation.metrics import psnr
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import resize
from raydehaze.imaging.video.frames import as_frame, planes_of
from raydehaze.imaging.video.reading import PRECISE
from raydehaze.imaging.video.writing import H264
from raydehaze.inference.dehazer import Dehazer
from raydehaze.inference.temporal import TemporalDehazer

WIDTH, HEIGHT, SHORT, LONG, BLOCK, PAN = 1920, 1080, 60, 750, 40, 4
SCORED_SCENES, SCORED_FRAMES = 4, 25


def panned(photo: Pixels, count: int, pan: int, grain: float = 2) -> Iterator[Pixels]:
    """With sensor noise and an exposure that drifts, moving `pan` pixels a frame."""
    random, scene = np.random.default_rng(0), resize(photo, HEIGHT, WIDTH + SHORT * PAN)
    noise = grain * random.standard_normal((HEIGHT + 64, WIDTH, 3), np.float32)
    for number in range(count):
        left, top = number * pan, random.integers(64)
        lit = scene[:, left : left + WIDTH] * np.float32(1 - 0.001 * number)
        yield (lit + noise[top : top + HEIGHT]).clip(0, 255).astype(np.uint8)


def as_yuv(pictures: Iterable[Pixels]) -> list[av.VideoFrame]:
    return [av.VideoFrame.from_ndarray(p).reformat(format="yuv420p", **PRECISE) for p in pictures]


def decoded(clip: Path) -> Iterator[av.VideoFrame]:
    with av.open(clip) as container:
        container.streams.video[0].thread_type = "AUTO"
        yield from container.decode(video=0)


def write_clip(path: Path, frames: Iterable[av.VideoFrame]) -> Path:
    """With the encoder and the settings that `dehaze` has."""
    with av.open(path, "w") as container:
        stream = container.add_stream(H264[0], 30, H264[1], width=WIDTH, height=HEIGHT)
        stream.codec_context.thread_type = "AUTO"
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base, frame.pict_type = number, 1 / Fraction(30), 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def footage(options: Options) -> None:
    given = (
        decoded(options.clip)
        if options.clip
        else as_yuv(panned(options.photos("hazy")[0], SHORT, PAN))
    )
    long = write_clip(options.scratch / "long.mp4", itertools.islice(itertools.cycle(given), LONG))
    short = write_clip(options.scratch / "short.mp4", itertools.islice(decoded(long), SHORT))
    out = options.scratch / "out.mp4"
    [plain] = seconds_of(lambda: write_clip(options.scratch / "copy.mp4", decoded(long)), 1, 0)
    few, all_ = (watch([*PROGRAM, "dehaze", options.model, c, "--out", out]) for c in (short, long))
    rates = f"{LONG / all_.seconds:.1f} a second against {LONG / plain:.1f} unchanged"
    at_least(f"{LONG} frames of 1080p, with start-up: {rates}", 100 * plain / all_.seconds, 40, "%")
    label = f"Its memory, {all_.gigabytes:.2f} GB, against that for {SHORT} frames"
    at_most(label, all_.gigabytes / few.gigabytes, 1.1, "x")


def _routes(dehazer: Dehazer, frames: list[av.VideoFrame]) -> Iterator[Iterator[Pixels]]:
    """As `dehaze` does it, and then in RGB with the network on every frame. Both end as 4:2:0."""
    quick = TemporalDehazer(dehazer)(map(planes_of, frames))
    plain = TemporalDehazer(dehazer, key_distance=1)(map(_rgb, frames))
    for results in (quick, plain):
        yield (_rgb(as_frame(r, frames[0]).reformat(format="yuv420p", **PRECISE)) for r in results)


def _rgb(frame: av.VideoFrame) -> Pixels:
    return frame.reformat(format="rgb24", **PRECISE).to_ndarray()


def _unevenness(results: Iterable[Pixels], pan: int) -> float:
    """The mean second difference, over time, of the brightness of each block of the scene."""
    width, series = (WIDTH - SHORT * pan) // BLOCK * BLOCK, []
    for number, result in enumerate(results):
        left = (SHORT - number) * pan
        rows = result[:, left : left + width].reshape(-1, BLOCK, 3 * width).sum(1, np.uint16)
        series.append(rows.reshape(len(rows), -1, 3 * BLOCK).mean(2) / BLOCK)
    return float(np.abs(np.diff(series, 2, axis=0)).mean())


def flicker(options: Options) -> None:
    dehazer, pairs = raydehaze.load(options.model), read_pairs(options.test)
    for name, pan in (("still", 0), ("panning", PAN)):
        frames = as_yuv(panned(pairs[0]["hazy"], SHORT, pan))
        quick, plain = (_unevenness(each, pan) for each in _routes(dehazer, frames))
        label = f"Flicker, {name}: {quick:.2f} levels against {plain:.2f} on the plain route"
        at_most(label, quick / plain, 1, "x")
    losses = []
    for pair in pairs[:: -(-len(pairs) // SCORED_SCENES)]:
        frames = as_yuv(panned(pair["hazy"], SCORED_FRAMES, 2 * PAN))
        truth = list(panned(pair["clear"], SCORED_FRAMES, 2 * PAN, grain=0))
        quick, plain = (
            statistics.mean(map(psnr, each, truth)) for each in _routes(dehazer, frames)
        )
        losses.append(plain - quick)
    at_most(
        f"PSNR behind the plain route, in the worst of {len(losses)} pans", max(losses), 0.1, " dB"
    )
    if options.clip:
        frames = [
            f.reformat(WIDTH, HEIGHT) for f in itertools.islice(decoded(options.clip), 0, SHORT)
        ]
        gaps = list(map(psnr, *_routes(dehazer, frames)))
        figure(
            f"The clip against its plain route (mean {np.mean(gaps):.1f}), at worst",
            min(gaps),
            " dB",
        )
