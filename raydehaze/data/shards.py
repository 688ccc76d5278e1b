"""Images in Parquet shards, with an index that turns any crop into one ranged read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from raydehaze.data.tiles import encode_tiles
from raydehaze.imaging.files import Pixels
from raydehaze.storage.location import Location

INDEX = "images.parquet"
_SHARD_SCHEMA = pa.schema([("name", pa.string()), pa.field("data", pa.binary(), nullable=False)])
INDEX_SCHEMA = pa.schema(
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
_JPEG_START = b"\xff\xd8"
_MOST_GROWTH = 2.4  # Of a file, by becoming tiles.


@dataclass(frozen=True)
class EncodedImage:
    name: str
    data: bytes
    shape: tuple[int, ...]
    tile_offsets: list[int]  # Empty for a file that is kept as it is.


def encode_image(name: str, pixels: Pixels, file: bytes = b"") -> EncodedImage:
    """`file`, if given, is the file that decodes to exactly `pixels`."""
    # Tiles take a third of a photo's raw bytes or more, so for most JPEGs they need not be tried.
    if not file.startswith(_JPEG_START) or _MOST_GROWTH * len(file) > pixels.size / 3:
        data, offsets = encode_tiles(pixels)
        if not file or len(data) <= _MOST_GROWTH * len(file):
            return EncodedImage(name, data, pixels.shape, offsets)
    return EncodedImage(name, file, pixels.shape, [])


def write_shard(
    folder: Location, shard: str, images: Sequence[EncodedImage]
) -> list[dict[str, Any]]:
    """Write one shard, and return its rows of the index. Images with equal bytes share them."""
    if not images:
        return []
    sink = pa.BufferOutputStream()
    names: dict[bytes, str] = {}
    for image in images:
        names.setdefault(image.data, image.name)
    table = pa.table([list(names.values()), list(names)], schema=_SHARD_SCHEMA)
    pq.write_table(table, sink, 1, compression="none", use_dictionary=False, write_statistics=False)
    written = sink.getvalue()
    (folder / shard).write(written)
    metadata = pq.read_metadata(pa.BufferReader(written))
    rows, groups = [], {data: group for group, data in enumerate(names)}
    for image in images:
        # A lone, plain, uncompressed value is the tail of its column chunk.
        chunk = metadata.row_group(groups[image.data]).column(1)
        offset = chunk.data_page_offset + chunk.total_compressed_size - len(image.data)
        values = (image.name, shard, offset, len(image.data), *image.shape, image.tile_offsets)
        rows.append(dict(zip(INDEX_SCHEMA.names, values, strict=True)))
    return rows


def write_table(location: Location, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    location.write(sink.getvalue())


def read_table(location: Location) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(location.read())).read()


def write_index(folder: Location, rows: Iterable[dict[str, Any]]) -> None:
    write_table(folder / INDEX, pa.Table.from_pylist(list(rows), INDEX_SCHEMA))
