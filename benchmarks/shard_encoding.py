"""Bytes and decoding time of the encodings that shards could use, on one core, from memory."""

import argparse
import io
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
from PIL import Image
from timing import Work, seconds_of

from raydehaze.data.listing import list_images
from raydehaze.data.tiles import Window, decode_tiles, encode_tiles
from raydehaze.imaging.files import Pixels, decode
from raydehaze.storage.location import Location

CROP = Window(100, 150, 256, 256)


def png(pixels: Pixels) -> tuple[int, Work]:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.tell(), lambda: CROP.cut(decode(file.getvalue(), "png"))


def raw(pixels: Pixels) -> tuple[int, Work]:
    return pixels.nbytes, lambda: CROP.cut(pixels).copy()


def whole(codec: str, pixels: Pixels) -> tuple[int, Work]:
    data = pa.compress(pixels.tobytes(), codec)
    return len(data), partial(pa.decompress, data, pixels.nbytes, codec)


def tiles(pixels: Pixels) -> tuple[int, Work]:
    data, offsets = encode_tiles(pixels)

    def read(start: int, length: int) -> bytes:
        return data[start : start + length]

    return len(data), partial(decode_tiles, read, np.array(offsets), pixels.shape[1], 3, CROP)


ENCODINGS: dict[str, Callable[[Pixels], tuple[int, Work]]] = {
    "PNG": png,
    "Raw": raw,
    "LZ4, whole image": partial(whole, "lz4"),
    "zstd, whole image": partial(whole, "zstd"),
    "zstd tiles of row differences": tiles,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="Its first 20 images are used, if they hold the crop.")
    root = Location.of(parser.parse_args().folder)
    images = [decode((root / file.name).read(), file.name) for file in list_images(root)[:20]]
    images = [image for image in images if CROP.cut(image).shape[:2] == (256, 256)]
    png_bytes = sum(png(image)[0] for image in images)
    print("| Encoding | Bytes, against PNG | Milliseconds a 256x256 crop |\n|---|---|---|")
    for name, encoding in ENCODINGS.items():
        sizes, readers = zip(*map(encoding, images), strict=True)
        seconds = statistics.mean(min(seconds_of(read, 3)) for read in readers)
        print(f"| {name} | {sum(sizes) / png_bytes:.2f} | {seconds * 1e3:.2f} |")


if __name__ == "__main__":
    main()
