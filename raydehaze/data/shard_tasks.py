"""Cuts a source into tasks that can run anywhere. Each writes one shard, and a receipt for it."""

import contextlib
import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from raydehaze.data.dataset import FORMAT
from raydehaze.data.loading import align, decode_mask, on_one_scale
from raydehaze.data.pairing import Match
from raydehaze.data.read_ahead import ReadAhead
from raydehaze.data.shards import INDEX_SCHEMA, EncodedImage, encode_image, write_shard, write_table
from raydehaze.data.sources import Source, SourceFile
from raydehaze.errors import UserError
from raydehaze.imaging.alignment import rough_shift
from raydehaze.imaging.appearance import Appearance, haze_density, looks_swapped
from raydehaze.imaging.files import Pixels, decode_map, read_frame
from raydehaze.imaging.picture import Frame
from raydehaze.storage.location import Location, digest

SHARDS, RECEIPTS = "shards", "receipts"
_MOST_SHARD_BYTES = 32 << 20  # Of source files.
_MOST_PAIRS = 500  # Parquet's writer holds kilobytes for each image, however small.
_LEAST_SHARDS = 4
_MEASURES = {
    "hash": pa.string(),  # Of the pixels.
    "signature": pa.int64(),
    "density": pa.float32(),  # This and the rest are for hazy images.
    "shift": pa.float32(),  # In pixels. Null if the pair is too small to tell, NaN if unrelated.
    "swapped": pa.bool_(),
}
_RECEIPT_SCHEMA = pa.unify_schemas([INDEX_SCHEMA, pa.schema(_MEASURES)])


@dataclass(frozen=True)
class ShardTask:
    folder: Location
    matches: list[Match]  # All the pairs of a clear image are in one task.
    files: dict[str, SourceFile]
    key: str  # Of all that the shard depends on, so a stale one is never found.

    @property
    def shard(self) -> str:
        return f"{SHARDS}/{self.key[0]}/{self.key}.parquet"

    @property
    def receipt(self) -> str:
        return f"{RECEIPTS}/{self.key}.parquet"


@dataclass(frozen=True)
class ShardResult:
    receipt: pa.Table  # The shard's rows of the index, with what was measured.
    problems: list[str] = field(default_factory=list)


def plan_shards(source: Source, folder: Location) -> Iterator[ShardTask]:
    total = sum(file.size for file in source.files.values())
    limit = min(_MOST_SHARD_BYTES, max(1, total / _LEAST_SHARDS))

    def scene(match: Match) -> tuple[int, str]:
        # Copies of one clear file have one size, so this order brings them into one task.
        return (source.files[match.clear].size, match.clear) if match.clear else (0, match.hazy)

    def task(matches: list[Match]) -> ShardTask:
        files = source.files_of(matches)
        return ShardTask(
            folder, matches, files, digest([FORMAT, [m.names for m in matches], files])
        )

    pending, size, last_size = list[Match](), 0, 0
    ordered = sorted(source.pairing.matches, key=scene)
    for (clear_size, _), group in itertools.groupby(ordered, scene):
        fullness = max(size / limit, len(pending) / _MOST_PAIRS)
        if fullness >= (4 if 0 < clear_size == last_size else 1):
            yield task(pending)
            pending, size = [], 0
        pending += (matches := list(group))
        size += sum(file.size for file in source.files_of(matches).values())
        last_size = clear_size
    yield task(pending)


def run_shard(task: ShardTask) -> ShardResult:
    shard, problems = _Shard(task), []
    for match in task.matches:
        try:
            shard.add(match)
        except UserError as error:
            problems.append(str(error))
            shard.files.skip(match.names)
    rows = write_shard(task.folder, task.shard, list(shard.images.values()))
    receipt = pa.Table.from_pylist([r | shard.measures[r["name"]] for r in rows], _RECEIPT_SCHEMA)
    if not problems:  # Otherwise a rerun tries again: a file may have been locked, not broken.
        write_table(task.folder / task.receipt, receipt)
    return ShardResult(receipt, problems)


@dataclass(frozen=True)
class _Picture:
    file: bytes
    pixels: Pixels
    appearance: Appearance
    frame: Frame

    @classmethod
    def of(cls, file: bytes, pixels: Pixels, frame: Frame) -> Self:
        """Only an 8-bit file is sure to give these pixels again: others depend on a range."""
        return cls(file if frame.is_8_bit else b"", pixels, Appearance.of(pixels), frame)


class _Shard:
    def __init__(self, task: ShardTask) -> None:
        self._matches = task.matches
        self.files = ReadAhead(task.files, (name for match in task.matches for name in match.names))
        self.images: dict[str, EncodedImage] = {}
        self.measures: dict[str, dict[str, Any]] = {}
        self._names_by_hash: dict[str, str] = {}
        self._depth_maps: set[str] = set()
        self._clear: tuple[str, _Picture] | None = None

    def add(self, match: Match) -> None:
        """All of its files, or none."""
        frame = read_frame(file := self.files.read(match.hazy), match.hazy)
        if match.clear in (None, match.hazy):  # A photo is paired with itself.
            hazy = _Picture.of(file, frame.pixels(), frame)
            clear = hazy if match.clear else None
        else:
            hazy, clear = self._pair(match, file, frame)
        pixels = hazy.pixels
        if match.mask:
            self._keep(match.mask, decode_mask(self.files.read(match.mask), pixels, match), b"")
        if match.depth and match.depth not in self._depth_maps:
            self._add_depth(match.depth)
        if match.clear and clear:
            self._keep(match.clear, clear.pixels, clear.file, clear.appearance)
        self._keep(match.hazy, pixels, hazy.file, hazy.appearance)
        self.measures[match.hazy] |= _measure(hazy, clear)

    def _add_depth(self, name: str) -> None:
        """As it is, to keep its precision. Most training needs none, so a bad one is left out."""
        self._depth_maps.add(name)
        with contextlib.suppress(UserError):
            decode_map(file := self.files.read(name), name)
            self.images[name] = EncodedImage(name, file, (0, 0, 0), [])
            self.measures[name] = {"hash": hashlib.sha256(file).hexdigest()[:16]}

    def _pair(self, match: Match, file: bytes, frame: Frame) -> tuple[_Picture, _Picture]:
        name = str(match.clear)
        if self._clear and self._clear[0] == name and name in self.images:
            clear = self._clear[1]
            frame, _ = on_one_scale([frame, clear.frame])
            align(clear.pixels, pixels := frame.pixels(), match, may_crop=False)
            return _Picture.of(file, pixels, frame), clear
        other = read_frame(clear_file := self.files.read(name), name)
        if other.is_partly_filled:  # Its range must suit all its hazy images.
            for variant in (each.hazy for each in self._matches if each.clear == name):
                with contextlib.suppress(UserError):  # That is named in its own turn.
                    _, other = on_one_scale([read_frame(self.files.read(variant), variant), other])
        frame, other = on_one_scale([frame, other])
        aligned = align(whole := other.pixels(), pixels := frame.pixels(), match)
        self._clear = name, _Picture.of(clear_file if aligned is whole else b"", aligned, other)
        return _Picture.of(file, pixels, frame), self._clear[1]

    def _keep(self, name: str, pixels: Pixels, file: bytes, look: Appearance | None = None) -> None:
        if name in self.images:
            return
        content = hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()
        first = self._names_by_hash.setdefault(key := digest([pixels.shape, content]), name)
        self.images[name] = (
            encode_image(name, pixels, file)
            if first == name
            else replace(self.images[first], name=name)
        )
        self.measures[name] = {"hash": key, "signature": look and look.signature()}


def _measure(hazy: _Picture, clear: _Picture | None) -> dict[str, Any]:
    measures: dict[str, Any] = {
        "density": haze_density(hazy.appearance, clear.appearance if clear else None)
    }
    if clear:
        shift = rough_shift(hazy.appearance.grey, clear.appearance.grey, hazy.pixels.shape[1])
        measures["shift"] = shift and (shift.distance if shift.is_sure else np.nan)
        measures["swapped"] = looks_swapped(hazy.appearance, clear.appearance)
    return measures
