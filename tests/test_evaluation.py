import csv
import io
import json
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch
from helpers import hazed, photo, real_photo, seeded_recipe, tiny_config, write_image, write_pairs
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import raydehaze
from raydehaze.data.mixture import Mixture
from raydehaze.data.sidecars import match_sidecars
from raydehaze.errors import UserError
from raydehaze.evaluation.boxes import Box, average_precisions
from raydehaze.evaluation.intervals import paired_interval
from raydehaze.evaluation.metrics import psnr
from raydehaze.evaluation.protocols import Protocol
from raydehaze.imaging.files import decode
from raydehaze.imaging.resize import resize
from raydehaze.inference.bundle import Bundle
from raydehaze.pipeline.spec import load_pipeline
from raydehaze.storage.location import Location
from raydehaze.training.job import Job
from raydehaze.training.loop import fit
from raydehaze.training.runtime import Runtime
from raydehaze.workflows.evaluate import evaluate

GAUSSIAN = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
HOSTILE = "=1+1<img src=x onerror=alert(1)>"


@pytest.fixture
def root(tmp_path):
    return Location.of(tmp_path)


def test_luma_and_a_cropped_border_equal_scikit_images():
    hazy = hazed(clear := photo(0, 60, 80))
    first, second = (rgb2ycbcr(each)[4:-4, 4:-4, 0] for each in (hazy, clear))
    assert Protocol.named("luma+crop4").score(hazy, clear, None) == {
        "psnr": pytest.approx(peak_signal_noise_ratio(second, first, data_range=255), abs=1e-4),
        "ssim": pytest.approx(structural_similarity(first, second, **GAUSSIAN), abs=1e-4),
    }


def test_ssim256_scores_block_means():
    hazy = hazed(clear := real_photo("astronaut.png"))
    halved = [each.reshape(256, 2, 256, 2, 3).mean((1, 3)) for each in (hazy, clear)]
    expected = structural_similarity(*halved, channel_axis=2, **GAUSSIAN)
    assert Protocol.named("rgb+ssim256").score(hazy, clear, None)["ssim"] == pytest.approx(
        expected, abs=1e-4
    )


def test_only_what_is_inside_a_mask_counts(root):
    hazy, inside = hazed(clear := photo(0)), np.zeros((48, 64), bool)
    inside[10:30, 20:50] = True
    for folder, pixels in (("fog", hazy), ("gt", clear), ("mask", 255 * inside.astype("u1"))):
        write_image(root / f"{folder}/1.png", pixels)
    [row] = evaluate(["hazy"], root.uri)["results"]
    _, full = structural_similarity(hazy, clear, channel_axis=2, full=True, **GAUSSIAN)
    assert row["psnr"] == pytest.approx(peak_signal_noise_ratio(clear[inside], hazy[inside]))
    assert row["ssim"] == pytest.approx(full[inside].mean(), abs=1e-4)


def test_a_hazy_only_set_has_no_psnr_and_small_images_are_named_and_left_out(root):
    write_image(root / "large.png", large := hazed(real_photo("chelsea.png")))
    alone = evaluate(["hazy"], root.uri)["results"][0]
    write_image(root / "small.png", large[:12, :40])
    result = evaluate(["hazy", "dcp"], root.uri)
    hazy, dcp = result["results"]
    assert (hazy["psnr"], hazy["ssim"], hazy["images"]) == (None, None, 2)
    assert (hazy["fade"], hazy["niqe"]) == (alone["fade"], alone["niqe"])
    assert hazy["left_out"] == {"fade": ["small.png"], "niqe": ["small.png"]}
    assert any("small.png" in warning for warning in result["warnings"])
    assert dcp["fade"] < hazy["fade"] / 2


def test_images_in_no_pair_are_named(root):
    (write_pairs(root, 2) / "clear/1.png").delete()
    assert "hazy/1_0.png" in evaluate(["hazy"], root.uri)["warnings"][0]


def test_the_dark_channel_prior_undoes_even_haze():
    clear = real_photo("coffee.png").copy()
    clear[:30, :30] = 230  # A patch of sky shows the airlight.
    hazy = (clear * 0.5 + 115).round().astype(np.uint8)
    assert psnr(raydehaze.load("dcp")(hazy), clear) > psnr(hazy, clear) + 8


def test_the_interval_is_students_and_counts_a_scene_once():
    gaps = np.random.default_rng(0).normal(0.3, 1, 12).tolist()
    expected = scipy.stats.ttest_1samp(gaps, 0).confidence_interval()
    for repeats in (1, 5):
        found = paired_interval(list(range(12)) * repeats, gaps * repeats, [0] * 12 * repeats)
        assert (found["low"], found["high"]) == pytest.approx(expected)


def test_another_tools_folder_scores_as_its_model_does(root):
    pairs = write_pairs(root / "pairs", 2, variants=2)
    for scene in (0, 1):
        for variant in (0, 1):
            name = f"{scene}_{variant}"
            hazy = decode((pairs / f"hazy/{name}.png").read(), "")
            write_image(root / f"theirs/{name}_DCP.bmp", raydehaze.load("dcp")(hazy))
    result = evaluate(["dcp", (root / "theirs").uri], pairs.uri)
    assert [gap["difference"] for gap in result["comparisons"]] == pytest.approx([0] * 3, abs=1e-3)
    (root / "theirs/1_1_DCP.bmp").delete()
    with pytest.raises(UserError, match=r"no file for hazy/1_1.png"):
        evaluate([(root / "theirs").uri], pairs.uri)


@pytest.mark.parametrize(
    ("names", "files", "message"),
    [
        (["hazy/1.png"], ["1_10.png"], "no file for"),
        (["hazy/1.png"], ["1_dehazed.png", "1_gt.png"], "any of 1_dehazed.png, 1_gt.png"),
        (["1_hazy.png"], ["1_hazy.png", "1_hazy_FFA.png"], "any of"),
        (["a/hazy/1.png", "b/hazy/1.png"], ["1.png"], "could be for a/hazy/1.png or b/hazy/1.png"),
    ],
)
def test_a_result_is_never_guessed(names, files, message):
    with pytest.raises(UserError, match=message):
        match_sidecars(names, files, "theirs")


def test_test_scenes_that_were_trained_on_are_named_even_if_resized(root, prepare_here):
    scenes = {name: real_photo(f"{name}.png") for name in ("coffee", "chelsea", "astronaut")}
    for split, name, size in [
        ("train", "coffee", 96),
        ("val", "astronaut", 96),
        ("new", "coffee", 150),
        ("new", "chelsea", 150),
    ]:
        clear, folder = resize(scenes[name], size, size), root / f"{split != 'new'}/{split}"
        write_image(folder / f"gt/{name}.jpg", clear)
        write_image(folder / f"hazy/{name}.jpg", hazed(clear))
    job = Job(
        tiny_config({"train.steps": 1}), Mixture((prepare_here(root / "True"),)), root / "run"
    )
    first = fit(job, Runtime(), lambda report: None).best
    other = replace(
        job, data=Mixture((prepare_here(write_pairs(root / "other", 3)),)), start_from=first
    )
    tuned = fit(replace(other, folder=root / "tuned"), Runtime(), lambda report: None).best
    result = evaluate([first.uri, tuned.uri], (root / "False").uri)
    assert [row["seen"] for row in result["results"]] == [["new/hazy/coffee.jpg"]] * 2
    assert "new/hazy/coffee.jpg" in result["warnings"][0]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    root = Location.of(tmp_path_factory.mktemp("hostile"))
    for seed, name in enumerate([HOSTILE, "plain"]):
        write_image(root / f"pairs/{name}_gt.png", clear := photo(seed))
        write_image(root / f"pairs/{name}_hazy.png", hazed(clear))
    Bundle("sgdn", seeded_recipe(tiny_config()).network).save(root / "model")
    models, names = ["hazy", (root / "model").uri], ["hazy", "+</script>"]
    return evaluate(models, (root / "pairs").uri, names=names, out=(root / "out").uri)


def test_names_stay_text_in_the_csv_and_the_page(hostile):
    text = Location.of(hostile["table"]).read().decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert (rows[2]["image"], rows[2]["model"]) == (f"'{HOSTILE}_hazy.png", "'+</script>")
    assert np.mean([float(row["psnr"]) for row in rows[2:]]) == hostile["results"][1]["psnr"]
    assert (rows[0]["niqe"], rows[0]["protocol"]) == ("", "rgb")
    page = Location.of(hostile["report"]).read().decode()
    assert ("<img src=x" in page, page.count("</script>")) == (False, 2)
    assert "http" not in page.replace(page[page.index("<script") :], "")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_slider_moves_in_a_browser(hostile, tmp_path):
    drive = """<script>
      const range = document.querySelector("input"), after = document.querySelector(".after");
      range.value = 20;
      range.dispatchEvent(new Event("input", {bubbles: true}));
      const sides = [...document.querySelector(".slider").querySelectorAll("img")].map(i => i.src);
      const state = [getComputedStyle(after).clipPath, new Set(sides).size];
      document.body.textContent = JSON.stringify(state);
    </script>"""
    (page := tmp_path / "page.html").write_bytes(
        Location.of(hostile["report"]).read() + drive.encode()
    )
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    flags += [f"--user-data-dir={tmp_path}", "--dump-dom", *["--no-sandbox"] * (os.geteuid() == 0)]
    shown = subprocess.run(
        ["chromium", *flags, page.as_uri()], capture_output=True, text=True
    ).stdout
    assert json.loads(shown.partition("<body>")[2].partition("</body>")[0]) == [
        "inset(0px 0px 0px 20%)",
        2,
    ]


def test_average_precision_by_hand():
    here, there, elsewhere = (0, 0, 10, 10), (20, 20, 40, 40), (60, 0, 70, 10)
    truth = [[Box("car", here), Box("car", there)], [Box("car", here, is_difficult=True)]]
    found = [[Box("car", here, 0.9), Box("car", elsewhere, 0.8), Box("car", there, 0.7)]]
    found += [[Box("car", here, 0.95), Box("dog", there, 1)]]
    # Precision is 1 up to half the cars, and then 2/3.
    assert average_precisions(truth, found) == {"car": pytest.approx((51 + 50 * 2 / 3) / 101)}
    assert average_precisions(truth, [[], []]) == {"car": 0}


def test_a_detector_is_scored_before_and_after_dehazing(root):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "num_detection_tokens": 2, "image_size": [32, 32]}
    config = transformers.YolosConfig(**sizes, id2label={0: "motorcycle"})
    model = transformers.YolosForObjectDetection(config)
    for parameter in model.bbox_predictor.parameters():  # Every box is the image's middle half.
        parameter.data.zero_()
    model.save_pretrained(detector := (root / "detector").uri)
    settings = {"image_processor_type": "YolosImageProcessor"}
    settings["size"] = {"shortest_edge": 32, "longest_edge": 64}
    (root / "detector/preprocessor_config.json").write_json(settings)
    box = "<xmin>17</xmin><ymin>13</ymin><xmax>48</xmax><ymax>36</ymax>"
    write_image(root / "RTTS/JPEGImages/AM_1.png", photo(0))
    (root / "RTTS/Annotations/AM_1.xml").write(
        f"<annotation><object><name>motorbike</name><bndbox>{box}</bndbox></object></annotation>".encode()
    )
    result = evaluate(["hazy", "dcp"], (root / "RTTS").uri, detector=detector)
    assert [row["ap"] for row in result["results"]] == [{"motorcycle": pytest.approx(1)}] * 2
    assert b"motorcycle" in Location.of(result["report"]).read()


@pytest.mark.parametrize("name", [*(f"sgdn-table{n}" for n in (2, 3, 4, 5)), "harmo-table3"])
def test_an_ablation_gives_its_variants_one_budget_and_ends_in_their_table(name):
    *variants, table = load_pipeline(name, {"pairs": "a", "test": "b", "train.steps": 7}).stages
    overrides = [stage.arguments["overrides"] for stage in variants]
    assert {each["train.steps"] for each in overrides} == {7}
    assert len({str(each) for each in overrides}) == len(table.arguments["names"]) > 2
    assert table.arguments["models"] == [f"${{{stage.name}.models}}" for stage in variants]
