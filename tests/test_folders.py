"""Folders and tables as people have them: nothing is misread, dropped or overwritten in silence."""

import os
import subprocess
import tracemalloc

import imagecodecs
import numpy as np
import pytest
from commands import COMMAND
from helpers import hazed, photo, write_image, write_pairs
from hypothesis import given
from hypothesis import strategies as st

import raydehaze
from raydehaze.data.dataset import open_dataset
from raydehaze.data.numbering import pair_by_number
from raydehaze.data.pairing import pair_files
from raydehaze.data.sources import scan
from raydehaze.errors import UserError
from raydehaze.networks.configs import load_config
from raydehaze.storage.location import Location


@pytest.fixture
def root(tmp_path):
    return Location.of(tmp_path / "in")


def test_every_file_of_a_folder_is_done_or_named(root, tmp_path):
    legacy = os.fsdecode("雾.png".encode("gbk"))
    for name in ("a.jpg", "b.jfif", "c.avif", "d.gif", "e.heic", legacy):
        write_image(root / name, photo(0))
    for name in ("f.dng", "log.txt", "Thumbs.db"):
        (root / name).write(b"...")
    command = [*COMMAND, "dehaze", "hazy", root.uri, "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, (tmp_path / "out" / legacy).is_file()) == (2, True)
    assert "Dehazed 6 image(s)" in done.stdout
    assert done.stdout.endswith("1 file(s) that are not hazy pictures: log.txt\n")
    assert "f.dng: it is a camera's raw file" in done.stderr


def test_names_that_are_not_utf_8_are_paired_and_scored(root, tmp_path):
    for number, name in enumerate(map(os.fsdecode, [b"caf\xe9.png", b"caf\xe8.png"])):
        write_image(root / f"clear/{name}", photo(number))
        write_image(root / f"hazy/{name}", hazed(photo(number)))
    assert raydehaze.prepare(root.uri, tmp_path / "shards")["pairs"] == 2
    assert raydehaze.evaluate([f"{root}/clear"], tmp_path / "shards")["results"][0]["psnr"] == 100


@pytest.mark.parametrize("remote", [False, True])
def test_a_retouched_result_outlasts_any_rerun(root, tmp_path, s3, remote):
    out = s3 / "retouched" if remote else Location.of(tmp_path / "out")
    for name in ("a.png", "b.png"):
        write_image(root / name, photo(0))
    raydehaze.dehaze("hazy", root.uri, out.uri)
    write_image(out / "a.png", photo(1))
    (out / "b.png").write((out / "b.png").read())  # As copying the folder would.
    retouched, again = (out / "a.png").read(), raydehaze.dehaze("hazy", root.uri, out.uri)
    assert (again["failed"], [note[:6] for note in again["notes"]]) == ([], ["a.png:"])
    other = raydehaze.dehaze("dcp", root.uri, out.uri)
    assert (other["images"], "a.png has been changed" in other["failed"][0]) == (1, True)
    with pytest.raises(UserError, match="has been changed"):
        raydehaze.dehaze("dcp", (root / "a.png").uri, (out / "a.png").uri)
    assert (out / "a.png").read() == retouched
    raydehaze.dehaze("dcp", root.uri, out.uri, overwrite=True)
    assert (out / "a.png").read() == (out / "b.png").read()


def test_a_result_in_a_subfolder_is_known_when_it_is_done_alone(root, tmp_path):
    write_image(original := root / "day/a.png", photo(0))
    raydehaze.dehaze("hazy", root.uri, tmp_path / "out")
    raydehaze.dehaze("dcp", original.uri, result := tmp_path / "out/day/a.png")
    assert raydehaze.dehaze("starter", root.uri, tmp_path / "out")["failed"] == []
    write_image(Location.of(result), photo(1))
    with pytest.raises(UserError, match="has been changed"):
        raydehaze.dehaze("dcp", original.uri, result)


def test_results_inside_the_data_are_not_data(root):
    before = raydehaze.evaluate(["hazy"], write_pairs(root, 3).uri)["results"][0]["psnr"]
    raydehaze.dehaze("dcp", f"{root}/hazy", f"{root}/hazy/results")
    raydehaze.dehaze("dcp", f"{root}/hazy/0_0.png", f"{root}/hazy/0_0_dehazed.png")
    after = raydehaze.evaluate(["hazy", f"{root}/hazy/results"], root.uri)
    assert after["results"][0]["psnr"] == before != after["results"][1]["psnr"]
    assert after["warnings"][0].startswith("4 result(s) of `dehaze`")


@pytest.mark.parametrize("remote", [False, True])
def test_a_file_replaced_by_one_of_its_size_and_time_is_noticed(root, tmp_path, s3, remote):
    def fingerprint(seed):
        write_image(file := source / "hazy/0.bmp", photo(seed))
        if not remote:
            os.utime(file.path, (1e9, 1e9))
        return raydehaze.prepare(source.uri, tmp_path / "shards")["fingerprint"]

    write_image((source := s3 / "replaced" if remote else root) / "clear/0.bmp", photo(0))
    assert fingerprint(1) != fingerprint(2)


def test_evaluate_warns_of_swapped_pairs(root):
    write_image(root / "hazy/1.png", photo(0))
    write_image(root / "clear/1.png", hazed(photo(0)))
    assert "1 pair(s) look swapped" in raydehaze.evaluate(["hazy"], root.uri)["warnings"][0]


def test_a_pair_of_12_bits_has_one_scale_though_its_clear_image_is_dark(root, prepare_here):
    images = {"clear": photo(0) // 5, "hazy": photo(0) // 5 + 150}
    for role, pixels in images.items():
        deep = (pixels / 255 * 4095).round().astype(np.uint16)
        (root / f"{role}/1.png").write(imagecodecs.png_encode(deep))
    shards = prepare_here(root)
    for role, pixels in open_dataset(shards).read(open_dataset(shards).pairs[0]).items():
        np.testing.assert_array_equal(pixels, images[role])
    psnr = raydehaze.evaluate(["hazy"], root.uri)["results"][0]["psnr"]
    assert psnr == pytest.approx(20 * np.log10(255 / 150))


def test_a_dark_16_bit_image_takes_its_range_from_the_rest_of_its_scene(root, prepare_here):
    dark = photo(0) // 5
    images = {"clear/0": dark, "hazy/0_1": dark + 5, "hazy/0_2": dark + 150, "../out/0_2": dark}
    for name, pixels in images.items():
        Location.of(f"{root}/{name}.png").write(imagecodecs.png_encode(pixels * np.uint16(257)))
    shards = open_dataset(prepare_here(root))
    assert all(np.array_equal(shards.read(pair)["clear"], dark) for pair in shards.pairs)
    (root / "hazy/0_1.png").delete()
    assert raydehaze.evaluate([f"{root.parent}/out"], root.uri)["results"][0]["psnr"] == 100
    write_image(root / "hazy/0_2.png", dark)
    assert raydehaze.evaluate(["hazy"], root.uri)["results"][0]["psnr"] == 100


def test_foggy_cityscapes_is_paired_and_its_like_is_refused(root):
    stem = "val/bonn/bonn_000001_000019_leftImg8bit"
    foggy = [f"leftImg8bit_foggy/{stem}_foggy_beta_{beta}.png" for beta in (0.01, 0.02)]
    found = pair_files([f"leftImg8bit/{stem}.png", *foggy]).matches
    assert [(m.hazy, m.clear[:12], m.split) for m in found] == [
        (name, "leftImg8bit/", "validation") for name in foggy
    ]
    for name in ("1.png", "1_hazy.png"):
        write_image(root / name, photo(0))
    with pytest.raises(UserError, match="--hazy and --clear"):
        scan(root)


@given(
    st.sets(st.integers(0, 300), min_size=2, max_size=12),
    st.sampled_from([["{:04}x1"], ["K080-{:06}", "U080-{:06}"], ["fog{}"], ["2024_cam{:03}b"]]),
    st.sampled_from(["{:04}", "LIma-{:06}", "sun{}v2"]),
)
def test_names_that_share_only_a_number_pair_by_it(numbers, hazy, clear):
    truth = {f"lq/{h.format(n)}.png": f"gt/{clear.format(n)}.png" for n in numbers for h in hazy}
    pairing = pair_files({*truth, *truth.values(), f"gt/{clear.format(999)}.png"})
    assert {m.hazy: m.clear for m in pair_by_number(pairing, {})} == truth


@pytest.mark.parametrize(
    "stems",
    [
        "lq/a1b2 lq/a2b1 gt/c1 gt/c2",
        "lq/test/1x lq/test/2x gt/train/1 gt/train/2",
        "lq/a_out_1x lq/a_indoor_1x lq/a_indoor_2x gt/indoor_1 gt/indoor_2",
        "lq/IMG_1 lq/IMG_2 lq/IMG_3 gt/DSC_2 gt/DSC_3 gt/DSC_4",
    ],
)
def test_numbers_that_leave_a_doubt_pair_nothing(stems):
    names = [f"{stem}.png" for stem in stems.split()]
    assert pair_by_number(pair_files(names), {}) == []


@pytest.mark.parametrize(
    ("page", "word"), [("gbk", "雾天"), ("cp932", "霧の日"), ("cp1251", "туман")]
)
def test_a_table_in_a_windows_code_page_is_read_and_its_extras_named(root, page, word):
    for name in (f"{word}1.png", "2.png"):
        write_image(root / name, photo(0))
    row = f"{word}1.png,2.png,thick\r\n"
    (table := root / "pairs.csv").write(f"hazy,clear,grade\r\n{row}{row}".encode(page))
    source = scan(table)
    assert [match.hazy for match in source.pairing.matches] == [f"{word}1.png"]
    assert [note.rpartition(": ")[2] for note in source.notes] == ["line 3", "grade"]
    (root / f"{word}1.png").delete()
    with pytest.raises(UserError, match="Save it as CSV UTF-8"):
        scan(table)


def test_a_long_table_of_absent_files_takes_little_memory(root):
    (table := root / "pairs.csv").write(b"hazy,clear\n" + b"a.png,b.png\n" * 200_000)
    with pytest.raises(UserError, match="and more"):
        scan(table)  # Once untraced, for the imports.
    tracemalloc.start()
    with pytest.raises(UserError):
        scan(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * table.entry().size


def test_deep_yaml_is_refused(root):
    (root / "deep.yaml").write(b"a: " + b"[" * 300 + b"]" * 300)
    with pytest.raises(UserError, match="nested more than"):
        load_config((root / "deep.yaml").uri)
