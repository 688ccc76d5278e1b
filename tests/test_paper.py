"""What `evaluate` gives for a paper: several sets, seeds, more metrics, a table and a figure."""

import shutil
import subprocess

import numpy as np
import pytest
import safetensors.torch
import scipy.stats
import torch
from helpers import hazed, photo, real_photo, write_image, write_pairs
from PIL import Image
from skimage.color import deltaE_ciede2000, rgb2lab
from torch.nn import functional

from raydehaze import evaluate, hub
from raydehaze.errors import UserError
from raydehaze.evaluation import lpips
from raydehaze.evaluation.catalogue import metric_named
from raydehaze.evaluation.ciede2000 import ciede2000
from raydehaze.evaluation.crops import Crop, choose_crop
from raydehaze.evaluation.intervals import paired_interval
from raydehaze.evaluation.segmentation import Masks
from raydehaze.storage.location import Location

AWKWARD = r"[λ] a_b & 5% #1 \input{x} $ | <é>"
OWN = """
def error(output, clear): return (output - clear).abs().mean()
def contrast(output): return output.std()
def constant(output, clear): return 1
def psnr(output, clear): return (output - clear).mean()
psnr.higher_is_better = True
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = Location.of(tmp_path_factory.mktemp("paper"))
    write_pairs(root / "indoor/test", 3)
    write_pairs(root / "outdoor/test", 2, first=10)
    write_image(root / "fog/0_0.png", hazed(photo(20)))
    (root / "mine.py").write(OWN.encode())
    return root


@pytest.fixture(scope="module")
def scored(root):
    return evaluate(
        ["hazy", ["dcp", "dcp"]],
        [f"{root}/{name}" for name in ("indoor/test", "outdoor/test", "fog")],
        names=["Input", AWKWARD],
        metrics=["ciede2000", f"{root}/mine.py:error", f"{root}/mine.py:contrast"],
        figure=["indoor/test/hazy/1_0@40,5", "fog/0_0.png"],
        out=f"{root}/out",
    )


def test_each_set_is_scored_as_it_is_alone(root, scored):
    alone = evaluate(["hazy"], f"{root}/outdoor/test")["results"][0]
    assert [each["name"] for each in scored["sets"]] == ["indoor/test", "outdoor/test", "fog"]
    assert [row["images"] for row in scored["results"]] == [3] * 3 + [2] * 3 + [1] * 3
    assert scored["results"][3]["psnr"] == alone["psnr"]
    assert "fog: CIEDE2000 needs clear images, and these have none." in scored["warnings"]


def test_the_table_has_methods_by_sets(scored):
    header, _, given, dcp = Location.of(scored["markdown"]).read().decode().splitlines()[:4]
    assert header.startswith("| Method | indoor/test PSNR ↑ | indoor/test SSIM ↑ |")
    assert header.endswith("outdoor/test contrast ↑ | fog FADE ↓ | fog contrast ↑ |")
    assert "indoor/test error ↓" in header
    assert f"{scored['summary'][0]['psnr']:.2f}" in given
    assert dcp.count(" | ") == header.count(" | ")
    assert dcp.count("± 0.00") == header.count(" | ")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_the_table_and_the_figure(scored):
    page = r"\documentclass{article}\usepackage{graphicx}\begin{document}\input{table}"
    page += r"\includegraphics{figure.pdf}\end{document}"
    command = ["pdflatex", "-halt-on-error", "-jobname=page", page]
    done = subprocess.run(command, cwd=scored["out"], capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout


def test_the_figure_has_a_column_for_each_name_and_crops_where_there_is_detail(root, scored):
    assert Image.open(scored["figure"]).width == pytest.approx(3 * 408 + 8, abs=1)
    flat = np.full((200, 400, 3), 128, np.uint8)
    flat[130:180, 40:140] = np.random.default_rng(0).integers(0, 255, (50, 100, 1))
    assert choose_crop(Crop(), flat, "") == pytest.approx((40, 130, 100, 50), abs=5)
    assert choose_crop(Crop((399, 0)), flat, "") == (300, 0, 100, 50)
    with pytest.raises(UserError, match="none of the images"):
        evaluate(["hazy"], f"{root}/fog", figure=["absent"])


def test_one_name_does_not_average_different_networks(root):
    with pytest.raises(UserError, match="would mix dcp and hazy"):
        evaluate(["hazy", "dcp"], f"{root}/fog", names=["Ours"])


def test_a_result_serves_only_one_set(root):
    sets = [f"{root}/fog", shutil.copytree(f"{root}/fog", f"{root}/mist")]
    shutil.copytree(f"{root}/fog", theirs := f"{root}/theirs/fog")
    with pytest.raises(UserError, match="more than one set"):
        evaluate([theirs], sets)
    write_image(root / "theirs/mist/0_0.png", photo(20))
    assert [r["darkening"] > 0 for r in evaluate([f"{root}/theirs"], sets)["results"]] == [
        False,
        True,
    ]


def test_an_own_metric_says_or_shows_which_way_is_better(root, scored):
    hazy, clear = (Image.open(f"{root}/outdoor/test/{n}.png") for n in ("hazy/10_0", "clear/10"))
    metric = metric_named(f"{root}/mine.py:error")
    value = metric.measure.against(np.asarray(clear), "cpu")(np.asarray(hazy))
    assert value == pytest.approx(np.abs(np.subtract(hazy, clear, dtype=float)).mean() / 255)
    stated = metric_named(f"{root}/mine.py:psnr")
    assert (metric.sign, stated.sign, stated.name) == (-1, 1, "own_psnr")
    with pytest.raises(UserError, match="higher_is_better"):
        metric_named(f"{root}/mine.py:constant")


def test_with_several_runs_and_no_spread_over_images_the_interval_is_welchs():
    after, before = [20.1, 20.9, 20.4], [19.9, 20.0, 20.2, 19.7]
    found = paired_interval([0, 1], *(np.add.outer(side, [0, 5]) for side in (after, before)))
    expected = scipy.stats.ttest_ind(after, before, equal_var=False).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(expected)


def test_luck_alone_seldom_gives_an_interval_above_zero():
    random = np.random.default_rng(0)

    def runs():
        return random.normal(0, 0.3, (3, 1)) + random.normal(0, 1, (3, 8))

    assert (
        np.mean([paired_interval(range(8), runs(), runs())["low"] > 0 for _ in range(400)]) < 0.03
    )


def test_ciede2000_equals_scikit_images():
    clear, noise = (
        real_photo("astronaut.png"),
        np.random.default_rng(0).integers(0, 256, (2, 90, 70, 3)),
    )
    for pair in [(hazed(clear), clear), noise.astype(np.uint8), (clear * 0, clear), (clear, clear)]:
        expected = deltaE_ciede2000(*map(rgb2lab, pair)).mean()
        assert ciede2000(*pair) == pytest.approx(expected, abs=1e-3)


@pytest.fixture
def vgg(tmp_path, monkeypatch):
    """Random weights, of the published shapes, in the Hub's place."""
    torch.manual_seed(0)
    weights, before = {}, 3
    for width, layers in zip((64, 128, 256, 512, 512), lpips.STAGES, strict=True):
        for number in layers:
            weights[f"features.{number}.weight"] = (
                torch.randn(width, before, 3, 3) / (4.5 * before) ** 0.5
            )
            weights[f"features.{number}.bias"], before = torch.randn(width) / 10, width
    safetensors.torch.save_file(weights, file := tmp_path / "vgg.safetensors")
    monkeypatch.setattr(hub, "download_weights", lambda *_: str(file))
    return weights


def test_lpips_follows_its_definition_whole_and_in_tiles(vgg, monkeypatch):
    hazy = hazed(clear := real_photo("astronaut.png")[:37, :343])
    measure = metric_named("lpips").measure
    # The authors' constants, for images from -1 to 1.
    shift, scale = torch.tensor([[-0.030, -0.088, -0.188], [0.458, 0.448, 0.450]])
    x = ((torch.tensor(np.stack([hazy, clear])) / 127.5 - 1 - shift) / scale).permute(0, 3, 1, 2)
    expected = 0
    for layers, linear in zip(lpips.STAGES, measure.linear, strict=True):
        for n in layers:
            x = functional.conv2d(
                x, vgg[f"features.{n}.weight"], vgg[f"features.{n}.bias"], 1, 1
            ).relu()
        first, second = x / (x.norm(dim=1, keepdim=True) + 1e-10)
        expected += (linear[:, None, None] * (first - second) ** 2).sum(0).mean().item()
        x = functional.max_pool2d(x, 2)

    assert measure.against(clear, "cpu")(hazy) == pytest.approx(expected, rel=1e-4)
    monkeypatch.setattr(lpips, "_TILE", 112)
    assert measure.against(clear, "cpu")(hazy) == pytest.approx(expected, rel=1e-4)
    assert measure.against(clear[:15], "cpu")(hazy[:15]) is None


def test_masks_agree_by_their_overlap_at_the_size_that_the_clear_image_chose():
    clear, output = torch.zeros(2, 2, 3, 1, 4, dtype=torch.bool)
    clear[0, 1, 0, :2] = output[0, 1, 0, 1:] = output[0, 2] = clear[1, 0] = output[1, 0] = True
    ratings = torch.tensor([[0, 1, 0.5], [1, 0, 0]])
    assert Masks(output, ratings.flip(1)).agreement(Masks(clear, ratings)) == (1 / 4 + 1) / 2


def test_a_segmenter_puts_masks_and_their_agreement_into_the_report(root):
    import transformers

    torch.manual_seed(0)
    vision = {"hidden_size": 16, "output_channels": 16, "num_hidden_layers": 1, "mlp_dim": 16}
    vision |= {"num_attention_heads": 2, "image_size": 64, "num_pos_feats": 8, "window_size": 2}
    config = transformers.SamConfig(
        vision_config=vision | {"global_attn_indexes": [0]},
        prompt_encoder_config={"hidden_size": 16, "image_size": 64},
        mask_decoder_config={"hidden_size": 16, "mlp_dim": 16, "num_attention_heads": 2},
    )
    model = transformers.SamModel(config)
    for name, parameter in model.named_parameters():  # So that the masks follow the picture.
        if parameter.ndim > 1:
            parameter.data.normal_(0, parameter[0].numel() ** -0.5)
        elif name.endswith("bias"):
            parameter.data.zero_()
    model.save_pretrained(sam := f"{root}/sam")
    for scene in range(3):
        write_image(
            root / f"perfect/{scene}_0.png",
            np.asarray(Image.open(f"{root}/indoor/test/clear/{scene}.png")),
        )

    result = evaluate(["hazy", f"{root}/perfect"], f"{root}/indoor", segmenter=sam)

    hazy, perfect = (row["agreement"] for row in result["results"])
    assert 0 < hazy < perfect == 1
    assert b'data-kind="1"' in Location.of(result["report"]).read()
