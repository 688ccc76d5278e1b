import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import photo, seeded_recipe, tiny_config, write_image, write_pairs
from PIL import ExifTags, Image, ImageCms, ImageOps

import raydehaze
from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import psnr
from raydehaze.imaging.bands import enlarged_bands
from raydehaze.imaging.files import decode
from raydehaze.inference import dehazer
from raydehaze.inference.bundle import Bundle, hash_weights
from raydehaze.inference.compute import Compute
from raydehaze.inference.model import Model
from raydehaze.storage.location import Location
from raydehaze.workflows.dehaze import dehaze
from raydehaze.workflows.evaluate import evaluate


def save_bundle(folder, working_size=None):
    Bundle("sgdn", seeded_recipe(tiny_config()).network, working_size).save(Location.of(folder))
    return str(folder)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_bundle(tmp_path_factory.mktemp("bundle"))


@pytest.mark.parametrize("working_size", [None, 32])
def test_any_size_comes_back_the_same_size(tmp_path, working_size):
    loaded = raydehaze.load(save_bundle(tmp_path, working_size))
    for size in [(1, 1), (37, 53), (412, 548), (2, 300)]:
        clear = loaded(hazy := photo(0, *size))
        assert (clear.shape, clear.dtype) == (hazy.shape, np.uint8)
        assert not np.array_equal(clear, hazy)


def test_pil_images_and_array_views_give_the_same_picture(model):
    loaded, hazy = raydehaze.load(model), photo(1)
    np.testing.assert_array_equal(loaded(Image.fromarray(hazy)), loaded(hazy))
    flipped = hazy[::-1, :, ::-1]
    np.testing.assert_array_equal(loaded(flipped), loaded(flipped.copy()))


def test_the_network_never_sees_more_than_the_pixel_limit(model, monkeypatch):
    monkeypatch.setattr(dehazer, "MOST_NETWORK_PIXELS", 96 * 128)
    monkeypatch.setattr(dehazer, "SHRUNKEN_PIXELS", 48 * 64)
    loaded, seen = raydehaze.load(model), []
    loaded.model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[2:]))
    assert loaded(photo(0, 480, 640)).shape == (480, 640, 3)
    assert seen == [(48, 64)]


def test_bf16_is_close_to_fp32(model):
    fast, exact = (raydehaze.load(model, precision=p)(photo(2)) for p in ("bf16", "fp32"))
    assert 40 < psnr(fast, exact) < 100


@pytest.mark.parametrize("bad", [np.zeros((4, 4, 3)), np.zeros((3, 8, 8), np.uint8), 7])
def test_other_inputs_are_refused(model, bad):
    with pytest.raises(UserError, match="uint8 HxWx3"):
        raydehaze.load(model)(bad)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop("stem.bias"), "stem.bias is missing"),
        (lambda weights: weights.update(stray=torch.ones(1)), "stray is extra"),
    ],
)
def test_weights_load_strictly(tmp_path, change, message):
    path = f"{save_bundle(tmp_path)}/weights.safetensors"
    change(weights := safetensors.torch.load(Location.of(path).read()))
    safetensors.torch.save_file(weights, path)
    with pytest.raises(UserError, match=message):
        raydehaze.load(tmp_path)


def test_a_bundle_and_the_loop_need_no_ray_mlflow_or_fvcore(model):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "optuna", "fvcore"]))
import numpy, raydehaze, raydehaze.training.loop
print(raydehaze.load({model!r})(numpy.zeros((9, 9, 3), "uint8")).shape)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(9, 9, 3)\n"


def test_a_folder_is_finished_despite_a_bad_file(model, tmp_path, s3):
    source = Location.of(tmp_path)
    write_image(source / "z/deep [1].png", photo(0))
    (source / "broken.jpg").write(b"\xff\xd8 cut short")
    result = dehaze(model, source.uri, (out := s3 / "dehazed").uri)
    assert result["images"] == 1
    assert "broken.jpg" in result["failed"][0]
    written = decode((out / "z/deep [1].png").read(), "output")
    np.testing.assert_array_equal(written, raydehaze.load(model)(photo(0)))


def test_originals_are_never_overwritten(model, tmp_path):
    write_image(original := Location.of(tmp_path / "in/a.png"), photo(0))
    (tmp_path / "link").symlink_to(tmp_path / "in")
    before = original.read()
    for source, out in [("in/a.png", "in/a.png"), ("in/a.png", "in"), ("in", "link")]:
        with pytest.raises(UserError, match="never overwritten"):
            dehaze(model, str(tmp_path / source), str(tmp_path / out))
    assert original.read() == before


def test_evaluate_takes_the_test_split_of_a_folder_or_of_its_shards(model, tmp_path, prepare_here):
    root = write_pairs(Location.of(tmp_path) / "train", 3).parent
    write_pairs(root / "test", 2, first=10)
    both = [evaluate(["hazy", model], data.uri) for data in (root, prepare_here(root).folder)]
    assert both[0]["data_key"] == both[1]["data_key"]
    gaps = [[gap | {"data": ""} for gap in each["comparisons"]] for each in both]
    assert gaps[0] == gaps[1]
    plain = both[0]["results"]
    assert [row["images"] for row in plain] == [2, 2]

    def read(name):
        return decode((root / name).read(), name)

    each = [psnr(read(f"test/hazy/{n}_0.png"), read(f"test/clear/{n}.png")) for n in (10, 11)]
    assert plain[0]["psnr"] == pytest.approx(np.mean(each))


def test_orientation_alpha_and_the_colour_profile_are_kept(model, tmp_path):
    image, exif = Image.fromarray(photo(0)), Image.Exif()
    image.putalpha(alpha := Image.fromarray(photo(1)[..., 0]))
    exif[ExifTags.Base.Orientation] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image.save(tmp_path / "in.png", exif=exif, icc_profile=profile)
    for name in ("out.png", "out.jpg"):
        dehaze(model, str(tmp_path / "in.png"), str(tmp_path / name))
        shown = ImageOps.exif_transpose(Image.open(tmp_path / name))
        assert (shown.size, shown.info["icc_profile"]) == ((48, 64), profile)
    expected = [raydehaze.load(model)(np.rot90(photo(0), -1)), np.rot90(alpha, -1)]
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), np.dstack(expected))


@pytest.mark.parametrize("remote", [False, True])
def test_a_rerun_skips_only_what_the_same_model_has_finished(model, tmp_path, s3, remote):
    source = Location.of(tmp_path / "in")
    out = s3 / "rerun" if remote else source / "results"
    for number in range(3):
        write_image(source / f"{number}.png", photo(number))

    def skipped(name=model, **options):
        return dehaze(name, source.uri, out.uri, **options)["skipped"]

    assert [skipped(), skipped()] == [0, 3]
    write_image(source / "0.png", photo(9))
    (out / "1.png").delete()
    assert [skipped(), skipped("dcp"), skipped(), skipped(compare=True)] == [1, 0, 0, 0]


def test_a_folder_of_other_images_is_not_overwritten_unasked(model, tmp_path):
    for folder in ("hazy", "gt"):
        write_image(Location.of(tmp_path / folder / "1.png"), photo(0))
    dehaze(model, str(tmp_path / "gt"), str(tmp_path / "out"))
    for source, out in [("hazy", "gt"), ("hazy/1.png", "gt"), ("hazy", "out")]:
        with pytest.raises(UserError, match="--overwrite"):
            dehaze(model, str(tmp_path / source), str(tmp_path / out))
    assert (
        dehaze(model, str(tmp_path / "hazy"), str(tmp_path / "gt"), overwrite=True)["images"] == 1
    )


class Centred(Model):
    """Its result depends on the whole picture, so separate tiles would differ in tone."""

    def predict(self, hazy, steps=None, seed=0):
        self.seen = hazy.shape[2:]
        return 2 * (hazy - hazy.mean()) + 0.5


def test_realtime_runs_the_network_small_and_leaves_no_seam():
    whole = dehazer.Dehazer(Centred(None), None, Compute.choose("cpu"))
    sky = np.add.outer(np.linspace(100, 150, 1024), np.linspace(0, 30, 1536)).astype(np.uint8)
    expected = whole(sky := np.dstack([sky] * 3))
    assert np.abs(whole.in_realtime()(sky).astype(int) - expected).max() <= 2
    assert whole.model.seen == (256, 384)


def test_a_model_keeps_the_hash_that_stored_searches_know_it_by():
    model = seeded_recipe(tiny_config({"model.affine_stride": None})).network
    for parameter in model.parameters():
        parameter.data.zero_()
    assert hash_weights(model) == "c55ae24b815ac65d"


@pytest.mark.parametrize("size", [(7, 9), (61, 45), (400, 33), (131, 2000)])
def test_bands_are_torchs_bilinear_enlargement(size):
    maps = torch.rand(2, 3, 5, 7, generator=torch.Generator().manual_seed(0))
    bands = [band.clone() for _, band in enlarged_bands(maps.permute(0, 2, 3, 1), *size)]
    expected = torch.nn.functional.interpolate(maps, size, mode="bilinear").permute(0, 2, 3, 1)
    torch.testing.assert_close(torch.cat(bands, 1), expected.flatten(2))
