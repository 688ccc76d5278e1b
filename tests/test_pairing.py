import pytest
from hypothesis import given
from hypothesis import strategies as st

from raydehaze.data.pairing import pair_files
from raydehaze.errors import UserError

LAYOUTS = [
    ("hazy/{}_1_0.90179.png", "clear/{}.png"),
    ("hazy/part1/{}_0.8_0.04.jpg", "clear/{}.jpg"),
    ("hazy/{}_0.8_0.2.jpg", "gt/{}.png"),
    ("synthetic/synthetic/{}.jpg", "synthetic/original/{}.jpg"),
    ("# O-HAZY NTIRE 2018/hazy/{}_outdoor_hazy.jpg", "# O-HAZY NTIRE 2018/GT/{}_outdoor_GT.JPG"),
    ("NH-HAZE/{}_hazy.png", "NH-HAZE/{}_GT.png"),
    ("haze/{}_hazy.png", "haze/{}_GT.png"),
    ("train/IN/{}.png", "train/GT/{}.png"),
    ("input/{}_zoom_in.png", "Ground Truth/{}_zoom_in.png"),
    ("city{0}/fog/city{0}_3.png", "city{0}/gt/city{0}_clear.png"),
]


@given(
    st.sampled_from(LAYOUTS),
    st.sets(st.integers(0, 120), min_size=1),
    st.sets(st.integers(0, 120), min_size=1),
    st.randoms(),
)
def test_pairs_follow_keys_whatever_is_missing(layout, hazy_keys, clear_keys, random):
    hazy, clear = (pattern.format for pattern in layout)
    names = [*map(hazy, hazy_keys), *map(clear, clear_keys)]
    random.shuffle(names)
    pairing = pair_files(names)
    assert {(m.hazy, m.clear) for m in pairing.matches} == {
        (hazy(key), clear(key)) for key in hazy_keys & clear_keys
    }
    assert set(pairing.orphans) == {
        *map(hazy, hazy_keys - clear_keys),
        *map(clear, clear_keys - hazy_keys),
    }


def test_numbers_that_restart_in_the_test_folder_stay_there():
    names = ["train/haze/1_0.6.png", "train/gt/1.png", "test/haze/1_0.7.png", "test/gt/1.png"]
    assert {(m.clear, m.split) for m in pair_files(names).matches} == {
        ("train/gt/1.png", "train"),
        ("test/gt/1.png", "test"),
    }
    assert not pair_files(["test/hazy/1.png", "gt/1.png"]).matches


def test_the_longest_key_wins():
    pairing = pair_files(["hazy/a_1.png", "gt/a.png", "gt/a_1.png"])
    assert [match.clear for match in pairing.matches] == ["gt/a_1.png"]


def test_two_candidates_are_refused_by_name():
    with pytest.raises(UserError, match=r"hazy/1_2.png.*gt/1.jpg, gt/1.png"):
        pair_files(["hazy/1_2.png", "gt/1.png", "gt/1.jpg"])
