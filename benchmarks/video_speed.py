"""1080p video through `raydehaze dehaze`: its speed, its memory and its flicker."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator

import av
import numpy as np
from rows import at_least, at_most
from timing import PROGRAM, watch

import raydehaze
from raydehaze.imaging.files import Pixels, decode
from raydehaze.imaging.resize import resize
from raydehaze.inference.temporal import TemporalDehazer
from raydehaze.storage.location import Location

WIDTH, HEIGHT, SHORT, BLOCK = 1920, 1080, 60, 40


def frames(photo: Pixels, count: int, pan: int) -> Iterator[Pixels]:
    """With sensor noise and an exposure that drifts, moving `pan` pixels a frame."""
    random, scene = np.random.default_rng(0), resize(photo, HEIGHT, WIDTH + SHORT * BLOCK // 10)
    noise = random.normal(0, 2, (HEIGHT + 64, WIDTH, 3)).astype(np.float32)
    for number in range(count):
        left, top = number * pan, random.integers(64)
        lit = scene[:, left : left + WIDTH] * np.float32(1 - 0.001 * number)
        yield (lit + noise[top : top + HEIGHT]).clip(0, 255).astype(np.uint8)


def write_clip(path: str, pictures: Iterable[Pixels], repeats: int) -> str:
    encoded = [av.VideoFrame.from_ndarray(each).reformat(format="yuv420p") for each in pictures]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "crf": "20"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for number, frame in enumerate(encoded * repeats):
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def flicker(dehaze: Callable[[Pixels], Pixels], clip: str, pan: int) -> float:
    """How unevenly each place in the scene changes in brightness, in levels."""
    width, series = (WIDTH - SHORT * pan) // BLOCK * BLOCK, []
    with av.open(clip) as container:
        for number, frame in enumerate(container.decode(video=0)):
            left = (SHORT - number) * pan
            same_view = dehaze(frame.to_ndarray(format="rgb24"))[:, left : left + width]
            series.append(
                resize(same_view, HEIGHT // 4, width // 4)
                .reshape(-1, 10, width // BLOCK, 30)
                .mean((1, 3))
            )
    return float(np.abs(np.diff(series, 2, axis=0)).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("photo", help="A hazy photo, which the clips are made from.")
    arguments = parser.parse_args()
    photo, met, runs = decode(Location.of(arguments.photo).read(), "the photo"), [], []
    with tempfile.TemporaryDirectory() as scratch:
        for repeats in (1, 10):
            clip = write_clip(f"{scratch}/in.mp4", frames(photo, SHORT, 4), repeats)
            command = ["dehaze", arguments.model, clip, "--out", f"{scratch}/out.mp4"]
            runs.append(watch([*PROGRAM, *command]))
        short, long = runs
        label = f"1080p video, {10 * SHORT} frames, with start-up"
        met.append(at_least(label, 10 * SHORT / long.seconds, 10, " a second"))
        label = f"Its memory, {long.gigabytes:.2f} GB, against that for {SHORT} frames"
        met.append(at_most(label, long.gigabytes / short.gigabytes, 1.1, "x"))
        alone = raydehaze.load(arguments.model)
        for name, pan in (("still", 0), ("panning", 4)):
            clip = write_clip(f"{scratch}/in.mp4", frames(photo, SHORT, pan), 1)
            smoothed, apart = (flicker(each, clip, pan) for each in (TemporalDehazer(alone), alone))
            label = f"Flicker, {name}: {smoothed:.2f} levels against {apart:.2f} frame by frame"
            met.append(at_most(label, smoothed / apart, 1, "x"))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
