"""The haze model, and the scenes and targets of synthetic samples."""

import numpy as np
from helpers import photo, real_photo

from raydehaze.config.weather import Weather
from raydehaze.data.synthetic import clear_sample, hazy_sample
from raydehaze.imaging.resize import resize
from raydehaze.imaging.retouch import daylit, earthy
from raydehaze.imaging.scattering import Haze, add_haze
from raydehaze.imaging.scenery import guess_depth

SCENE = resize(real_photo("coffee.png"), 64, 64)


def samples(scene, sky_share=0, **weather):
    """Forty hazy images and their targets, in plain grey haze unless `weather` says otherwise."""
    plain = {"airlight": (0.9, 0.9), "tint": 0, "distant": 1, "dusk": 0, "noise": 0, "jpeg": 0}
    made = [hazy_sample(scene, Weather(**plain | weather), sky_share, seed) for seed in range(40)]
    return (np.stack([each[name] for each in made]).astype(int) for name in ("hazy", "clear"))


def test_default_haze_spans_the_weather():
    hazes = [Haze.draw(Weather(), np.random.default_rng(seed)) for seed in range(300)]
    blueness = [haze.airlight[2] / haze.airlight[0] for haze in hazes]
    assert min(blueness) < 0.9 < 1.25 < max(blueness)
    assert min(max(haze.airlight) for haze in hazes) < 0.45
    assert min(haze.density for haze in hazes) < 0.3 < 1.6 < max(haze.density for haze in hazes)
    for kind in ("is_distant", "is_linear", "jpeg_quality"):
        assert {bool(getattr(haze, kind)) for haze in hazes} == {True, False}


def test_linear_haze_is_mixed_in_linear_light():
    haze = Haze(1 / 1.225, (0.8,) * 3, 0, 0, False, True, 0, None)
    hazy = add_haze(clear := photo(0), haze, np.random.default_rng(0))
    mixed = (clear / 255) ** 2.2 * np.exp(-1) + 0.8**2.2 * (1 - np.exp(-1))
    np.testing.assert_allclose(hazy, 255 * mixed ** (1 / 2.2), atol=0.6)


def test_a_real_sky_is_farthest():
    scene = SCENE.copy()
    scene[:20] = (110, 160, 230)
    depth = guess_depth(scene, np.random.default_rng(0))
    assert depth[:19].min() > 0.99 > 0.9 >= depth[24:].max()


def test_dense_fog_stays_on_the_sky_and_leaves_the_ground():
    hazy, clear = samples(SCENE, sky_share=1, density=(2.5, 2.5))
    assert np.median(clear[:, :4]) > 200
    assert np.median(clear[:, -8:].std((1, 2)) / hazy[:, -8:].std((1, 2))) > 1.5


def test_under_thin_haze_a_sky_gets_its_blue_back():
    hazy, clear = (each[:, :4] for each in samples(SCENE, sky_share=1, density=(0.6, 0.6)))
    seen, target = ((each[..., 2] - each[..., 0]).mean((1, 2)) for each in (hazy, clear))
    assert (seen > 40).sum() >= 8
    assert (target[seen > 40] > seen[seen > 40]).all()


def test_dim_fog_is_lightened_and_never_darkened():
    hazy, clear = samples(SCENE, sky_share=1, density=(6, 6), airlight=(0.4, 0.4))
    assert np.median(clear[:, :4]) > 1.3 * np.median(hazy[:, :4])


def test_a_dark_scene_opens_up_as_its_haze_clears():
    hazy, clear = samples(SCENE // 3, density=(0.5, 0.5))
    assert (clear.mean((1, 2, 3)) > 0.6 * hazy.mean((1, 2, 3))).all()


def test_dense_smoke_is_removed_only_if_it_is_blue():
    smoke = {"distant": 0, "density": (3, 3), "unevenness": 0}
    grey, blue = (list(samples(SCENE, tint=tint, **smoke))[1] for tint in (0, 0.2))
    assert np.median(blue.std((1, 2))) > 2 * np.median(grey.std((1, 2)))


def test_a_night_is_lit_and_a_day_is_left():
    night, day = np.zeros_like(SCENE), np.maximum(SCENE, 100)
    night[30:34, 30:34] = 255
    lit = daylit(night, random := np.random.default_rng(0))
    assert lit.min() > 30
    assert lit[30:34, 30:34].min() == 255
    np.testing.assert_array_equal(daylit(day, random), day)


def test_the_ground_loses_its_blue_and_keeps_its_green():
    ground = np.array([[[60, 90, 210], [60, 150, 40]]], np.uint8)
    blue, green = np.median([earthy(ground, np.random.default_rng(i))[0] for i in range(40)], 0)
    assert blue[2] < 150
    assert np.abs(green - ground[0, 1]).max() < 8


def test_generated_skies_are_smooth_and_light():
    ground = np.random.default_rng(0).integers(0, 60, (64, 64, 3), np.uint8)
    tops = np.stack([clear_sample(ground, 1, seed)["clear"][0] for seed in range(40)]).astype(int)
    assert np.median(tops) > 130
    assert np.median(np.abs(np.diff(tops, axis=1))) < 2
    assert (tops[..., 2] > tops[..., 0] + 40).any()
