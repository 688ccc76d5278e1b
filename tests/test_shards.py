from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import photo, write_image, write_pairs
from hypothesis import given
from hypothesis import strategies as st

from raydehaze.data.cache import CacheSettings
from raydehaze.data.dataset import Dataset, read_dataset_manifest
from raydehaze.data.loading import read_match
from raydehaze.data.sources import scan
from raydehaze.data.tiles import Window, decode_tiles, encode_tiles
from raydehaze.errors import UserError
from raydehaze.storage.location import Location


@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from([1, 3]), st.data())
def test_any_window_of_a_tiled_image_is_exact(height, width, channels, data):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)
    top, left = data.draw(st.integers(0, height - 1)), data.draw(st.integers(0, width - 1))
    rows, columns = data.draw(st.integers(1, height - top)), data.draw(st.integers(1, width - left))
    encoded, offsets = encode_tiles(pixels)
    decoded = decode_tiles(
        lambda start, length: encoded[start : start + length],
        np.array(offsets),
        width,
        channels,
        Window(top, left, rows, columns),
    )
    np.testing.assert_array_equal(decoded, pixels[top : top + rows, left : left + columns])


def test_shards_are_lossless_parquet_with_each_image_once(tmp_path, prepare_here):
    root = write_pairs(Location.of(tmp_path), scenes=3, variants=2)
    write_image(root / "hazy/9.jpg", photo(8))
    write_image(root / "clear/9.jpg", photo(9))
    write_image(root / "hazy/1400_1.png", photo(10, 460, 620))
    write_image(root / "hazy/1400_2.png", photo(11, 460, 620))
    write_image(root / "clear/1400.png", bordered := photo(12, 480, 640))
    ref, source = prepare_here(root), scan(root)
    dataset = Dataset(ref)
    for pair, match in zip(dataset.pairs, source.pairing.matches, strict=True):
        np.testing.assert_equal(dataset.read(pair), read_match(match, source.files))
    sots = next(pair for pair in dataset.pairs if pair.hazy == "hazy/1400_2.png")
    np.testing.assert_array_equal(dataset.read(sots)["clear"], bordered[10:-10, 10:-10])
    stored = pq.read_table((ref.folder / "shards").path)["name"].to_pylist()
    assert sorted(stored) == sorted(source.files)


@pytest.mark.parametrize("ending", ["png", "jpg"])
def test_a_shrunken_window_is_block_means_with_or_without_the_cache(ending, tmp_path, prepare_here):
    root = Location.of(tmp_path / "pairs")
    for role in ("hazy", "clear"):
        write_image(root / f"{role}/1.{ending}", photo(len(role), 311, 403))
    ref, window = prepare_here(root), Window(40, 60, 63, 74)  # It reaches the far edges.
    cache = CacheSettings(tmp_path / "cache", 1e-4)  # Too small for one image at full size.
    plain, cached = Dataset(ref), Dataset(replace(ref, cache=cache))
    pair = plain.pairs[0]
    blocks = plain.read(pair)["hazy"][120:309, 180:402].reshape(63, 3, 74, 3, 3)
    expected = plain.read(pair, ["hazy"], window, 3)["hazy"]
    np.testing.assert_allclose(expected, blocks.mean((1, 3)), atol=0.6)
    np.testing.assert_array_equal(cached.read(pair, ["hazy"], window, 3)["hazy"], expected)
    (ref.folder / "shards").delete()
    again = Dataset(replace(ref, cache=cache))
    np.testing.assert_array_equal(again.read(pair, ["hazy"], window, 3)["hazy"], expected)


def test_a_scene_is_never_in_both_train_and_validation(tmp_path, prepare_here):
    root = Location.of(tmp_path)
    for copy in "abc":  # The same clear images under other names.
        write_pairs(root / copy, scenes=20)
    write_pairs(root / "test", scenes=2, first=50)
    splits = Dataset(prepare_here(root)).splits
    scenes = {name: {pair.scene for pair in pairs} for name, pairs in splits.items()}
    assert [len(splits[name]) for name in ("train", "validation", "test")] == [54, 6, 2]
    assert not scenes["train"] & scenes["validation"]
    assert all(pair.hazy.startswith("test/") for pair in splits["test"])


def test_the_fingerprint_follows_the_pixels_not_the_place(tmp_path, prepare_here):
    here, there = (write_pairs(Location.of(tmp_path / name), 3) for name in ("here", "there"))
    assert prepare_here(here).fingerprint == prepare_here(there).fingerprint
    write_image(there / "hazy/0_0.png", photo(77))
    assert prepare_here(here).fingerprint != prepare_here(there).fingerprint


def test_skipped_pairs_are_listed(tmp_path, prepare_here):
    root = write_pairs(Location.of(tmp_path), 4)
    (root / "clear/0.png").write(b"not a picture")
    write_image(root / "hazy/1_0.png", photo(0, 30, 31))
    manifest = read_dataset_manifest(prepare_here(root, skip_bad=True).folder)
    assert manifest["pairs"] == 2
    assert "clear/0.png" in manifest["skipped"][0]
    assert "hazy/1_0.png is 31x30 but clear/1.png is 45x70" in manifest["skipped"][1]


def test_a_newer_format_is_refused(pairs, prepare_here):
    ref = prepare_here(pairs)
    (ref.folder / "manifest.json").write_json(read_dataset_manifest(ref.folder) | {"format": 3})
    with pytest.raises(UserError, match="Upgrade"):
        Dataset(ref)
