"""Images in Parquet shards, with an index that turns any crop into one ranged read."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from raydehaze.data.tiles import Window, decode_tiles, encode_tiles
from raydehaze.imaging.files import Pixels, decode
from raydehaze.storage import Location

INDEX = "images.parquet"
_SHARD_SCHEMA = pa.schema([("name", pa.string()), pa.field("data", pa.binary(), nullable=False)])
_INDEX_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "shard": pa.string(),
        "offset": pa.int64(),
        "length": pa.int64(),
        "height": pa.int32(),
        "width": pa.int32(),
        "channels": pa.int8(),
        "tile_offsets": pa.list_(pa.int64()),
    }
)
# A small JPEG decodes quickly, and its pixels would take several times its bytes.
_MOST_JPEG_PIXELS = 1 << 20
_JPEG_START = b"\xff\xd8"
_OPEN_SHARDS, _DECODED_JPEGS = 256, 256


@dataclass(frozen=True)
class EncodedImage:
    name: str
    data: bytes
    shape: tuple[int, ...]
    tile_offsets: list[int]  # Empty for a JPEG file kept as it is.


def encode_image(name: str, pixels: Pixels, file: bytes = b"") -> EncodedImage:
    """`file`, if given, is the file that decodes to exactly `pixels`."""
    if file.startswith(_JPEG_START) and pixels.shape[0] * pixels.shape[1] <= _MOST_JPEG_PIXELS:
        return EncodedImage(name, file, pixels.shape, [])
    data, offsets = encode_tiles(pixels)
    return EncodedImage(name, data, pixels.shape, offsets)


def write_shard(
    folder: Location, shard: str, images: Sequence[EncodedImage]
) -> list[dict[str, Any]]:
    """Write one shard, and return its rows of the index."""
    if not images:
        return []
    sink = pa.BufferOutputStream()
    table = pa.table([[i.name for i in images], [i.data for i in images]], schema=_SHARD_SCHEMA)
    pq.write_table(table, sink, 1, compression="none", use_dictionary=False, write_statistics=False)
    written = sink.getvalue()
    (folder / shard).write(written)
    metadata = pq.read_metadata(pa.BufferReader(written))
    rows = []
    for group, image in enumerate(images):
        # A lone, plain, uncompressed value is the tail of its column chunk.
        chunk = metadata.row_group(group).column(1)
        offset = chunk.data_page_offset + chunk.total_compressed_size - len(image.data)
        values = (image.name, shard, offset, len(image.data), *image.shape, image.tile_offsets)
        rows.append(dict(zip(_INDEX_SCHEMA.names, values, strict=True)))
    return rows


def write_table(location: Location, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    location.write(sink.getvalue())


def read_table(location: Location) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(location.read())).read()


def write_index(folder: Location, rows: Iterable[dict[str, Any]]) -> None:
    write_table(folder / INDEX, pa.Table.from_pylist(list(rows), _INDEX_SCHEMA))


class ImageStore:
    """Reads images, whole or in part, by name."""

    def __init__(self, folder: Location) -> None:
        self._index = read_table(folder / INDEX).combine_chunks()
        self._rows = {name: row for row, name in enumerate(self._index["name"].to_pylist())}
        self._open = functools.lru_cache(_OPEN_SHARDS)(lambda shard: (folder / shard).ranges())
        self._jpeg = functools.lru_cache(_DECODED_JPEGS)(self._decode_jpeg)

    def size(self, name: str) -> tuple[int, int]:
        return self._field(name, "height"), self._field(name, "width")

    def read(self, name: str, window: Window | None = None) -> Pixels:
        height, width = self.size(name)
        window = window or Window(0, 0, height, width)
        offsets = self._index["tile_offsets"][self._rows[name]].values.to_numpy()
        if not len(offsets):
            return window.cut(self._jpeg(name))
        read = functools.partial(self._read_bytes, name)
        return decode_tiles(read, offsets, width, self._field(name, "channels"), window)

    def _field(self, name: str, column: str) -> Any:
        return self._index[column][self._rows[name]].as_py()

    def _read_bytes(self, name: str, start: int, length: int) -> bytes:
        return self._open(self._field(name, "shard"))(self._field(name, "offset") + start, length)

    def _decode_jpeg(self, name: str) -> Pixels:
        return decode(self._read_bytes(name, 0, self._field(name, "length")), name)
