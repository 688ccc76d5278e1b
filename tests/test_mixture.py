"""Photos, synthetic haze and several sets of pairs in one sample plan."""

from collections import Counter

import numpy as np
import pytest
from helpers import PAIRS_ONLY, photo, tiny_config, write_image, write_pairs
from hypothesis import given
from hypothesis import strategies as st

from raydehaze.config.files import parse_overrides
from raydehaze.data import held_out
from raydehaze.data.feed import Feed
from raydehaze.data.plan import choose_stream
from raydehaze.data.samples import plan_sample
from raydehaze.errors import UserError
from raydehaze.networks.configs import load_config
from raydehaze.runs.training_data import TrainingData
from raydehaze.storage.location import Location

weights = st.lists(st.floats(0.01, 10), min_size=1, max_size=6)


@pytest.fixture
def mixed(tmp_path):
    def make(overrides):
        config = tiny_config(overrides)
        return TrainingData.find(config.data).prepare(Location.of(tmp_path / "store")), config

    return make


def plan(mixture, config, count=400):
    return [plan_sample(mixture, config, number) for number in range(count)]


@given(weights)
def test_each_stream_gets_its_share_and_counts_its_turns(weights):
    turns = Counter()
    for sample in range(300):
        stream, turn = choose_stream(sample, weights)
        assert turn == turns[stream]
        turns[stream] += 1
    for stream, weight in enumerate(weights):
        assert turns[stream] == pytest.approx(300 * weight / sum(weights), abs=len(weights))


def test_the_mix_has_the_shares_and_weights_that_were_asked_for(mixed, pairs, photos, tmp_path):
    other = write_pairs(Location.of(tmp_path / "other"), 4, first=50)
    typed = [f"data.uri=[{pairs},{other}]", "data.weights=[1,3]", f"data.photos={photos}"]
    shares = {"data.synthetic_share": 0.4, "data.clear_share": 0.2}
    samples = plan(*mixed(parse_overrides(typed) | shares))
    kinds = Counter(sample.kind for sample in samples)
    assert kinds == pytest.approx({"pair": 160, "synthetic": 160, "clear": 80}, abs=3)
    of_other = [s for s in samples if s.kind == "pair" and len(s.dataset.pairs) == 4]
    assert len(of_other) == pytest.approx(120, abs=3)
    assert {sample.pair.split for sample in samples} == {"train"}
    assert {s.view.symmetry for s in samples if s.kind != "pair"} == {0, 2}


def test_photos_alone_are_enough_and_any_rank_makes_the_same_samples(mixed, photos):
    mixture, config = mixed({"data.photos": photos.uri, "train.batch_size": 20})
    columns = ("hazy", "clear", "depth")
    batch = Feed(mixture, columns, config).load([3])
    is_clear = (batch["hazy"] == batch["clear"]).all((1, 2, 3))
    assert 0 < is_clear.sum() < 6
    for rank in range(3):
        expected = {name: values[rank::3] for name, values in batch.items()}
        np.testing.assert_equal(Feed(mixture, columns, config, rank, 3).load([3]), expected)
    images = held_out.validation_pairs(mixture, 8, columns)[0]()
    assert (images["hazy"] != images["clear"]).any()


def test_small_presets_mix_in_what_is_at_hand_and_paper_presets_do_not(mixed, pairs):
    samples = plan(*mixed({"data.uri": pairs.uri}))
    made = {str(sample.pair.clear) for sample in samples if sample.kind != "pair"}
    assert {name.startswith("clear/") for name in made} == {True, False}
    assert mixed({"data.uri": pairs.uri} | PAIRS_ONLY)[0].photos is None
    for preset in ("sgdn", "harmo", "harmo-fast"):
        assert load_config(preset).data.shares == (0, 0)
        assert all(load_config(preset, {"data.photos": "photos"}).data.shares)


def test_a_held_out_scene_is_not_trained_on_as_a_photo(mixed, tmp_path):
    root = write_pairs(Location.of(tmp_path / "pairs"), 3)
    write_pairs(root / "val", 2, first=10)
    for scene in (*range(3), 10, 11, *range(20, 24)):
        source = root / ("val/clear" if scene in (10, 11) else "clear") / f"{scene}.png"
        target = Location.of(tmp_path / f"photos/{scene}.png")
        target.write(source.read()) if scene < 20 else write_image(target, photo(scene))
    write_image(Location.of(tmp_path / "photos/test/mine.png"), photo(99))
    samples = plan(*mixed({"data.uri": root.uri, "data.photos": str(tmp_path / "photos")}))
    used = {sample.pair.clear for sample in samples}
    assert used & {"20.png", "21.png"}
    assert not used & {"10.png", "11.png", "test/mine.png"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({}, "data.uri=FOLDER"),
        ({"data.photos": "PAIRS"}, "only clear photos"),
        ({"data.uri": "PHOTOS"}, "give them as data.photos"),
        ({"data.photos": "PHOTOS", "data.synthetic_share": 0}, "would not be hazed"),
        ({"data.uri": "PAIRS", "data.weights": [1, 2]}, "one weight for each"),
        ({"data.uri": "PAIRS", "data.synthetic_share": 0.99}, "no samples for the pairs"),
        ({"data.uri": "PAIRS", "haze.noise": 9} | PAIRS_ONLY, "this config has none"),
        ({"data.uri": "PAIRS", "haze.density": [2, 1]}, "LOW and then HIGH"),
    ],
)
def test_mistakes_in_the_mix_are_named(mixed, pairs, photos, overrides, message):
    folders = {"PAIRS": pairs.uri, "PHOTOS": photos.uri}
    with pytest.raises(UserError, match=message):
        mixed({key: folders.get(str(value), value) for key, value in overrides.items()})
