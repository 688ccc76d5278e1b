"""Public datasets as they are downloaded, and the other ways to name data."""

import io
import unicodedata

import numpy as np
import pytest
import scipy.io
from helpers import hazed, photo, write_image, write_pairs

from raydehaze.data.dataset import Dataset, DatasetRef
from raydehaze.data.sources import scan
from raydehaze.errors import UserError
from raydehaze.imaging.files import decode, decode_map, encode
from raydehaze.storage.location import Location
from raydehaze.workflows.prepare import prepare

NTIRE = "# O-HAZY NTIRE 2018"
LAYOUTS = {
    "ITS": ("hazy/{}_1_0.90179.png", "clear/{}.png"),
    "OTS": ("hazy/part{}/00{}_0.8_0.04.jpg", "clear/00{}.jpg"),
    "OTS without parts": ("hazy/00{}_1_0.2.jpg", "clear/00{}.jpg"),
    "SOTS-indoor": ("hazy/140{}_1.png", "gt/140{}.png"),
    "SOTS-outdoor": ("hazy/000{}_0.8_0.2.jpg", "gt/000{}.png"),
    "HSTS": ("synthetic/synthetic/058{}.jpg", "synthetic/original/058{}.jpg"),
    "Haze4K": ("train/haze/{}_0.68_0.66.png", "train/gt/{}.png"),
    "O-HAZE": (NTIRE + "/hazy/0{}_outdoor_hazy.jpg", NTIRE + "/GT/0{}_outdoor_GT.JPG"),
    "NH-HAZE": ("0{}_hazy.png", "0{}_GT.png"),
    "Dense-Haze": ("hazy/0{}_hazy.png", "GT/0{}_GT.png"),
    "RW2AH": ("train/input/{}.png", "train/gt/{}.png"),
    "BasicSR": ("lq/{}.png", "gt/{}.png"),
    "DehazeFormer": ("train/hazy/{}.png", "train/GT/{}.png"),
    "gUNet": ("train/IN/{}.png", "train/GT/{}.png"),
    "BeDDE": ("city{}/fog/city{}_3.png", "city{}/gt/city{}_clear.png"),
    "RTTS": ("JPEGImages/AM_Bing_21{}.png", None),
    "spelt out": ("Hazy Images/{}.bmp", "Haze-Free/{}.tif"),
    "split and role": ("train_inputs/{}.png", "train_ground_truth/{}.webp"),
    "role first": ("hazy_{}.png", "GT_{}.png"),
    "accents": (unicodedata.normalize("NFD", "hazy/Café {}.png"), "clear/cafe_{}.png"),
}
LITTER = ("Thumbs.db", "hazy/._1.png", "__MACOSX/gt/1.png", "$RECYCLE.BIN/1.png", "original/1")


@pytest.fixture
def root(tmp_path):
    return Location.of(tmp_path / "source")


def prepared(root, sources=None, **options):
    result = prepare(root.uri if sources is None else sources, f"{root}-shards", **options)
    return result, Dataset(DatasetRef.at(Location.of(result["dataset"])))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_read_as_it_is(root, layout):
    names = [[each and each.replace("{}", key) for each in LAYOUTS[layout]] for key in "123"]
    for seed, name in enumerate(name for pair in names for name in pair if name):
        write_image(root / name, photo(seed))
    for name in LITTER:
        (root / name).write(b"not a picture")
    before = root.files()
    result, dataset = prepared(root)
    assert ([[p.hazy, p.clear] for p in dataset.pairs], result["orphans"]) == (names, [])
    for pair in dataset.pairs:
        for column, pixels in dataset.read(pair).items():
            np.testing.assert_equal(pixels, decode((root / getattr(pair, column)).read(), ""))
    assert root.files() == before


def test_masks_and_depth_maps_go_with_their_pairs(root):
    write_pairs(root, scenes=1, variants=2)
    write_image(root / "trans/0_1.png", photo(1))  # ITS has these.
    scipy.io.savemat(mask := io.BytesIO(), {"mask": np.tri(48, 64, dtype=bool)})
    (root / "mask/0_1_mask.mat").write(mask.getvalue())
    np.save(depth := io.BytesIO(), metres := np.random.default_rng(0).random((24, 32), "f4"))
    (root / "depth/0.npy").write(depth.getvalue())
    result, dataset = prepared(root)
    plain, masked = dataset.pairs
    assert (result["orphans"], result["depth_maps"], plain.mask) == ([], 2, None)
    np.testing.assert_equal(dataset.read(masked, ["mask"])["mask"][..., 0], 255 * np.tri(48, 64))
    np.testing.assert_equal(decode_map(dataset.images.file(plain.depth), plain.depth), metres)


def test_several_sources_keep_their_names_apart_and_a_benchmark_is_held_out(root):
    for number, folder in enumerate(("a/own", "b/own", "SOTS")):
        write_pairs(root / folder, scenes=2, first=number)
    write_image(root / "walk/1.jpg", photo(9))
    result, dataset = prepared(root, [(root / n).uri for n in ("a/own", "b/own", "SOTS", "walk")])
    assert (result["pairs"], result["hazy_only"]) == (7, 1)
    assert all(pair.clear[:6] == pair.hazy[:6] for pair in dataset.pairs if pair.clear)
    assert {pair.hazy.split("/")[1] for pair in dataset.splits["test"]} == {"SOTS", "walk"}


@pytest.mark.parametrize("held_out", ["SOTS/indoor", "test_images", "TestA", "test.csv", "all.csv"])
def test_a_test_set_is_held_out_however_it_is_named(root, held_out):
    write_pairs(root / "ITS", scenes=2)
    folder = {"test.csv": "more", "all.csv": "test"}.get(held_out, held_out)
    write_pairs(root / folder, scenes=1, first=5)
    if held_out != folder:
        (root / held_out).write(f"hazy,gt\n{folder}/hazy/5_0.png,{folder}/clear/5.png".encode())
    matches = scan(root / "ITS", root / held_out).pairing.matches
    assert [match.hazy[-7:] for match in matches if match.split == "test"] == ["5_0.png"]


def test_folders_of_other_names_are_refused_until_their_roles_are_given(root):
    for key in range(3):
        write_image(root / f"a/before/{key}.png", hazed(photo(key)))
        write_image(root / f"a/after/{key}.jpg", photo(key))
        write_image(root / f"b/before/{key}.png", photo(key))
    with pytest.raises(UserError, match="--hazy and --clear"):
        prepared(root)
    _, dataset = prepared(
        root, [], hazy=f"{root}/a/before", clear=f"{root}/a/after", test=["*/2.*"]
    )
    assert [(p.hazy, p.clear) for p in dataset.splits["test"]] == [("hazy/2.png", "clear/2.jpg")]


def test_an_image_above_100_megapixels_is_refused_from_its_header(root):
    header = bytearray(encode(photo(0), "a.bmp"))
    header[18:26] = (20_000).to_bytes(4, "little") * 2
    (root / "huge.bmp").write(bytes(header))
    with pytest.raises(UserError, match=r"huge.bmp.*pixels"):
        prepared(root)


TABLE = "hazy,clear,split\nbrume/été.png,net/a b.png,train\nbrume/2.png,net/2.png,test\n"
EXPECTED = [("brume/2.png", "net/2.png", "test"), ("brume/été.png", "net/a b.png", None)]


@pytest.fixture
def table(root):
    for hazy, clear, _ in EXPECTED:
        write_image(root / hazy, photo(0))
        write_image(root / clear, photo(1))
    return root / "pairs.csv"


@pytest.mark.parametrize(
    "saved",
    [
        TABLE.encode(),
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace(",", ";").replace("/", "\\").encode("cp1252"),
        TABLE.replace(",", "\t").encode("utf-16"),
        TABLE.replace("\n", "\r").encode(),
        ("Fog images,\n" + TABLE.replace("hazy,clear,split", "hazy_filename,gt,part")).encode(),
        f"sep=,\nMy pairs,,\n\n{TABLE},,\n".replace(",", " , ").encode(),
        TABLE.upper().replace("HAZY,CLEAR", '"Hazy image",GT_path').encode(),
        unicodedata.normalize("NFD", TABLE).replace("\nb", "\n./b").encode(),
    ],
)
def test_a_table_is_read_however_it_was_saved(table, saved):
    table.write(saved)
    assert [(m.hazy, m.clear, m.split) for m in scan(table).pairing.matches] == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.partition("\n")[2], "needs a header row"),
        (TABLE.replace("net/2", "net/3"), "line 3: net/3.png is not there"),
        (TABLE.replace("net/2.png", ""), "line 3: it names no clear"),
        (TABLE.replace("clear", "label"), "images under 'label'"),
        (TABLE.replace("test", "tset"), "Did you mean 'test'"),
        (TABLE + "brume/2.png,net/a b.png,test", "line 4: brume/2.png is in an earlier row"),
        (TABLE.replace("net/2", "C:\\net\\2"), "Windows drive"),
    ],
)
def test_a_tables_mistakes_are_named_by_line(table, text, message):
    table.write(text.encode())
    with pytest.raises(UserError, match=message):
        scan(table)
