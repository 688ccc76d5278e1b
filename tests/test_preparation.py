"""The data report, resuming, sizes and the node's cache."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import hazed, photo, real_photo, write_image, write_pairs
from PIL import Image

from raydehaze.data import shard_tasks
from raydehaze.data.cache import CacheSettings
from raydehaze.data.dataset import Dataset, DatasetRef, read_dataset_manifest
from raydehaze.data.shards import read_table, write_table
from raydehaze.data.tiles import Window
from raydehaze.errors import UserError
from raydehaze.imaging.files import decode
from raydehaze.imaging.resize import resize
from raydehaze.storage.location import Location
from raydehaze.workflows.inspect import inspect
from raydehaze.workflows.prepare import prepare


@pytest.fixture
def root(tmp_path):
    return Location.of(tmp_path / "source")


def test_the_report_finds_each_planted_fault_and_keeps_names_as_text(root):
    names = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "camera.png")
    astronaut, cat, coffee, rocket, camera = (resize(real_photo(n), 240, 320) for n in names)
    pairs = {
        "train/<script>good": (hazed(astronaut), astronaut),
        "train/swapped": (cat, hazed(cat)),
        "train/shifted": (hazed(coffee[4:]), coffee[:-4]),
        "train/wrong": (hazed(camera), rocket),
        "test/copy": (hazed(resize(astronaut, 150, 200)), resize(astronaut, 150, 200)),
    }
    for name, (hazy, clear) in pairs.items():
        write_image(root / f"{name}_hazy.png", hazy)
        write_image(root / f"{name}_gt.jpg", clear)
    result = prepare(root.uri, f"{root}-out")
    kinds = ("swapped", "misaligned", "unrelated", "duplicates")
    assert [[each["hazy"] for each in result[kind]] for kind in kinds] == [
        [f"{name}_hazy.png"] for name in list(pairs)[1:]
    ]
    assert result["misaligned"][0]["note"].startswith("4 pixels")
    assert result["sizes"] == {"320x240": 3, "320x236": 1, "200x150": 1}
    page = Location.of(result["report"]).read().decode()
    assert (page.count("<img"), "<script" in page, "&lt;script&gt;good" in page) == (
        10,
        False,
        True,
    )


def test_a_border_is_cropped_only_if_the_pixels_confirm_it(root, prepare_here):
    clear = real_photo("coffee.png")
    write_image(root / "gt/1.png", clear)
    write_image(root / "hazy/1.png", hazed(clear[6:-6, 6:-6]))
    dataset = Dataset(prepare_here(root))
    np.testing.assert_equal(dataset.read(dataset.pairs[0])["clear"], clear[6:-6, 6:-6])
    for other in (resize(clear, 388, 588), clear[:-12, :-12]):
        write_image(root / "hazy/1.png", hazed(other))
        with pytest.raises(UserError, match="one size"):
            prepare_here(root)


def test_an_interrupted_prepare_does_only_what_is_left(root, monkeypatch, prepare_here):
    write_pairs(root, scenes=16)
    written, write = [], shard_tasks.write_shard

    def write_two(folder, shard, images):
        written.append(shard)
        if len(written) > 2:
            raise KeyboardInterrupt
        return write(folder, shard, images)

    with monkeypatch.context() as patch:
        patch.setattr(shard_tasks, "write_shard", write_two)
        with pytest.raises(KeyboardInterrupt):
            prepare(root.uri, (out := root.parent / "out").uri)
    done = set((out / "shards").files())
    assert prepare(root.uri, out.uri)["fingerprint"] == prepare_here(root).fingerprint
    assert len(done) == 2
    assert done < set((out / "shards").files())


def test_copies_of_a_clear_image_are_stored_once(root, prepare_here):
    for number in range(24):
        write_image(root / f"GT/{number}.png", clear := photo(number % 6, 60 + number % 6))
        write_image(root / f"hazy/{number}.png", hazed(clear, number))
    index = read_table(prepare_here(root).folder / "images.parquet").to_pylist()
    assert len({(row["shard"], row["offset"]) for row in index}) == 24 + 6


@pytest.mark.parametrize("suffix", ["jpg", "webp", "png"])
def test_large_lossy_or_flat_files_do_not_swell(root, prepare_here, suffix, tmp_path):
    image = Image.fromarray(real_photo("retina.jpg"))
    (tmp_path / "source").mkdir()
    (image.quantize(8) if suffix == "png" else image).save(f"{root}/1.{suffix}", quality=70)
    ref = prepare_here(root)
    assert sum(file.size for file in (ref.folder / "shards").files()) < 2.5 * root.files()[0].size

    window, expected = Window(70, 500, 200, 300), decode((root / f"1.{suffix}").read(), "")
    cached = Dataset(replace(ref, cache=CacheSettings(tmp_path / "cache", 1)))
    for dataset in (Dataset(ref), cached, cached):
        np.testing.assert_equal(dataset.images.read(f"1.{suffix}", window), window.cut(expected))


def test_the_cache_serves_remote_images_within_its_limit(pairs, s3, tmp_path):
    prepare(pairs.uri, (remote := s3 / "cached").uri)
    plain = Dataset(ref := DatasetRef.at(remote))
    roomy, tight = (
        Dataset(replace(ref, cache=CacheSettings(tmp_path / str(gb), gb))) for gb in (1, 4e-5)
    )
    expected = [plain.read(pair) for pair in plain.pairs]
    for dataset in (tight, roomy):
        np.testing.assert_equal([dataset.read(pair) for pair in plain.pairs], expected)
    assert 0 < len(Location.of(tmp_path / "4e-05").files()) < 15
    (remote / "shards").delete()
    np.testing.assert_equal([roomy.read(pair) for pair in plain.pairs], expected)


def test_a_dataset_of_format_1_opens_whole(pairs, prepare_here):
    ref = prepare_here(pairs)
    expected = [(p.split, Dataset(ref).read(p)) for p in Dataset(ref).pairs]
    table, manifest = ref.folder / "pairs.parquet", read_dataset_manifest(ref.folder)
    write_table(table, read_table(table).select(["hazy", "clear", "scene", "split"]))
    newer = ("maps_fingerprint", "hazy_only", "depth_maps", "masks")
    older = {key: manifest[key] for key in manifest if key not in newer} | {"format": 1}
    (ref.folder / "manifest.json").write_json(older)
    for name in ("report.json", "report.html", "receipts"):
        (ref.folder / name).delete()
    dataset = Dataset(DatasetRef.at(ref.folder))
    np.testing.assert_equal([(p.split, dataset.read(p)) for p in dataset.pairs], expected)
    assert inspect(ref.folder.uri)["pairs"] == 24
