import itertools
import time

import numpy as np
import pytest
from helpers import photo, plain_feed, write_image
from hypothesis import given
from hypothesis import strategies as st

from raydehaze.config.schema import DataConfig
from raydehaze.data.feed import prefetch
from raydehaze.data.jitter import jitter
from raydehaze.data.plan import choose_pair, choose_view, rank_samples
from raydehaze.storage.location import Location

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 60), st.integers(0, 1000))
def test_each_pass_has_every_pair_once(seed, pairs, epoch):
    chosen = [choose_pair(seed, epoch * pairs + index, pairs) for index in range(pairs)]
    assert sorted(chosen) == list(range(pairs))


def test_batches_mix_scenes():
    scenes = [choose_pair(0, sample, 1000) // 10 for sample in range(1000)]
    assert np.mean([len(set(scenes[start : start + 4])) for start in range(0, 1000, 4)]) > 3.8


@given(st.integers(0, 10**6), st.integers(1, 16), st.integers(0, 16))
def test_ranks_share_out_the_global_batch(step, world_size, extra):
    batch = world_size + extra
    slices = [rank_samples(step, batch, rank, world_size) for rank in range(world_size)]
    assert all(slices)
    assert sorted(itertools.chain(*slices)) == list(range(step * batch, (step + 1) * batch))


@given(
    seeds,
    st.integers(1, 3000),
    st.integers(1, 3000),
    st.none() | st.integers(16, 400),
    st.floats(1, 4),
)
def test_views_lie_inside_the_image(seed, height, width, working_size, zoom):
    data = DataConfig(crop=96, working_size=working_size, zoom=zoom)
    view = choose_view(seed, 5, height, width, data)
    window = view.window.enlarged(view.reduction)
    assert view == choose_view(seed, 5, height, width, data)
    assert 0 <= window.top < window.top + window.height <= height
    assert 0 <= window.left < window.left + window.width <= width
    assert max(view.height, view.width) <= 96
    if min(height, width, working_size or 96) >= 96:
        assert (view.height, view.width, window.height) == (96, 96, window.width)


def test_full_size_crops_are_not_resampled_and_take_all_eight_symmetries():
    views = [choose_view(0, sample, 460, 620, DataConfig(crop=256)) for sample in range(100)]
    assert {(view.window.height, view.window.width) for view in views} == {(256, 256)}
    assert {view.symmetry for view in views} == set(range(8))


def test_hazy_and_clear_get_the_same_view(tmp_path, prepare_here):
    root = Location.of(tmp_path)
    for scene, size in enumerate([(90, 130), (20, 50), (130, 90), (64, 64)]):
        write_image(root / f"hazy/{scene}.png", photo(scene, *size))
        write_image(root / f"clear/{scene}.png", 255 - photo(scene, *size))
    feed = plain_feed(prepare_here(root), DataConfig(crop=32))
    batch = feed.load(range(10))
    assert batch["hazy"].shape == (40, 32, 32, 3)
    np.testing.assert_array_equal(batch["hazy"], 255 - batch["clear"])
    assert len({crop.tobytes() for crop in batch["hazy"]}) > 35


@given(seeds, st.floats(0.1, 3))
def test_jitter_keeps_what_was_clear_clear_and_what_was_hazy_hazy(seed, strength):
    clear = photo(0) // 2
    hazy = clear.copy()
    hazy[:, :32] = clear[:, :32] // 2 + 100
    jitter(hazy, clear, strength, seed)
    np.testing.assert_array_equal(hazy[:, 32:], clear[:, 32:])
    assert (hazy[:, :32] > clear[:, :32]).all()


def test_jitter_varies_the_light_and_the_haze():
    pairs = np.full((50, 2, 1, 1, 3), 100, np.uint8)
    pairs[:, 0] = 150
    for seed, (hazy, clear) in enumerate(pairs):
        jitter(hazy, clear, 1, seed)
    assert pairs[:, 1].std() > 5
    assert (pairs[:, 0] / pairs[:, 1]).std() > 0.05


def test_two_ranks_see_the_samples_of_one(dataset):
    def load(rank, world_size):
        data = DataConfig(crop=32, zoom=1.5, jitter=1)
        return plain_feed(dataset, data, 3, 5, rank=rank, world_size=world_size).load([7])

    for rank in (0, 1):
        expected = {name: values[rank::2] for name, values in load(0, 1).items()}
        np.testing.assert_equal(load(rank, 2), expected)


def test_prefetch_stays_a_bounded_way_ahead_and_passes_errors_on():
    counter = itertools.count()
    stream = prefetch(counter, depth=3)
    assert next(stream) == 0
    time.sleep(0.1)
    stream.close()
    assert next(counter) <= 6
    with pytest.raises(ZeroDivisionError):
        list(prefetch((1 / number for number in (1, 0)), depth=3))
