import numpy as np
import pytest
from helpers import hazed, photo, real_photo, write_image
from skimage.metrics import peak_signal_noise_ratio

import raydehaze
from raydehaze.evaluation.comparison import winners
from raydehaze.evaluation.harm import against_input, exposure_scores, why_worse_than_input
from raydehaze.evaluation.metrics import mean_scores
from raydehaze.storage.location import Location
from raydehaze.workflows.evaluate import evaluate


def test_darkening_and_clipping_count_only_what_the_model_did():
    hazy, clear = np.full((2, 10, 10, 3), 100, np.uint8)
    output = hazy // 2
    output[:2], output[2], clear[0] = 0, 255, 0
    expected = {"darkening": 1 - (7 * 50 + 255) / 1000, "clipping": 0.2}
    assert exposure_scores(output, hazy, clear) == pytest.approx(expected)
    assert exposure_scores(output, output, None) == {"darkening": 0, "clipping": 0}


def test_one_pair_without_haze_does_not_make_a_good_model_worse_than_its_input():
    images = [(18.6, 14)] * 9 + [(35, 100)]
    scores = mean_scores({"psnr": own} | against_input(own, given) for own, given in images)
    assert scores["psnr"] < scores["input_psnr"]
    assert why_worse_than_input(scores) is None


def test_evaluate_gives_the_inputs_score_and_the_change_to_clear_images(tmp_path):
    root = Location.of(tmp_path)
    write_image(root / "pairs/clear/1.png", clear := photo(0))
    write_image(root / "pairs/hazy/1.png", hazy := hazed(clear))
    write_image(root / "black/1.png", hazy * 0)
    result = evaluate(["hazy", "dcp", (root / "black").uri], (root / "pairs").uri)
    untouched, prior, black = result["results"]
    assert prior["input_psnr"] == pytest.approx(peak_signal_noise_ratio(clear, hazy))
    changed = raydehaze.load("dcp")(clear)
    assert prior["unchanged"] == pytest.approx(peak_signal_noise_ratio(clear, changed))
    assert (untouched["unchanged"], black["unchanged"], black["darkening"]) == (50, None, 1)
    assert [line for line in result["warnings"] if "worse" in line] == [
        f"{root}/black is worse than its input: PSNR {black['psnr']:.2f} dB against the input's "
        f"{untouched['psnr']:.2f}."
    ]


def test_a_darker_picture_does_not_win_on_fade_alone(tmp_path):
    root, clear = Location.of(tmp_path), real_photo("coffee.png")
    write_image(root / "hazy/1.png", hazed(clear))
    write_image(root / "good/1.png", clear)
    write_image(root / "dark/1.png", np.subtract(np.maximum(clear, 90), 90))
    result = evaluate([(root / "good").uri, (root / "dark").uri], (root / "hazy").uri)
    good, dark = result["results"]
    assert dark["fade"] < good["fade"]
    assert f"<b>{dark['fade']:.3f}</b>" not in Location.of(result["report"]).read_text()
    assert any("darker picture" in line for line in result["warnings"])
    assert winners([good, dark | {"darkening": good["darkening"]}], result["metrics"])["fade"] == [
        1
    ]
