"""A run with no name is found again by what it is."""

import pytest
from helpers import TINY_SGDN, photo, tiny_config, write_image, write_pairs

from raydehaze.config.schema import TrainConfig
from raydehaze.runs.naming import find_name
from raydehaze.runs.workspace import Workspace
from raydehaze.storage.location import Location


@pytest.fixture
def settings(tmp_path):
    pairs = write_pairs(Location.of(tmp_path / "pairs"), 4)
    return TINY_SGDN | {"data.uri": pairs.uri, "run.storage": str(tmp_path / "store")}


def name_of(settings):
    return find_name("stage", "runs", tiny_config(settings))


def store(settings, name):
    workspace = Workspace(tiny_config(settings), "runs", name, {})
    with workspace.open(needs_cluster=False):
        return workspace.record


def test_only_what_changes_the_weights_changes_the_name(settings, tmp_path):
    store(settings, name := name_of(settings))
    assert name_of(settings | {"train.micro_batch": 1, "cluster.workers": 2}) == name
    assert name_of(settings | {"train.lr": 0.5}) != name
    assert name_of(settings | {"train.init_from": "starter"}) != name
    write_pairs(Location.of(tmp_path / "pairs"), 1, first=9)
    assert name_of(settings) != name


def test_a_new_key_finds_the_old_run_and_a_changed_default_does_not(settings):
    record = store(settings, "stage-01234567")
    stored = record.values["identity"]
    assert stored["train.clip_norm"] == TrainConfig.clip_norm
    record.update(identity={key: stored[key] for key in stored if key != "train.clip_norm"})
    assert name_of(settings) == "stage-01234567"
    record.update(identity=stored | {"train.clip_norm": 5.0})
    assert name_of(settings) != "stage-01234567"


def test_a_table_gets_another_name_when_one_of_its_images_changes(settings, tmp_path):
    rows = "".join(f"pairs/hazy/{n}_0.png,pairs/clear/{n}.png\n" for n in range(4))
    (table := tmp_path / "pairs.csv").write_text(f"hazy,clear\n{rows}")
    store(settings := settings | {"data.uri": str(table)}, name := name_of(settings))
    write_image(Location.of(tmp_path / "pairs/hazy/0_0.png"), photo(7))
    assert name_of(settings) != name
