from pathlib import Path

import pytest

from raydehaze.cli.reference import reference
from raydehaze.config.files import parse_overrides, shipped
from raydehaze.config.identity import identity
from raydehaze.errors import UserError
from raydehaze.networks.configs import load_config
from raydehaze.runs.record import RunRecord
from raydehaze.storage.location import Location


def typed(*overrides, name="sgdn"):
    return load_config(name, parse_overrides(overrides))


def test_a_run_that_is_older_than_a_key_resumes_only_with_its_default(tmp_path):
    record, config = RunRecord(Location.of(tmp_path)), load_config("sgdn")
    record.update(identity={k: v for k, v in identity(config).items() if k != "train.optimiser"})
    record.require_same(identity(config), type(config))
    with pytest.raises(UserError, match="optimiser was adamw and is now muon"):
        record.require_same(identity(config) | {"train.optimiser": "muon"}, type(config))


def test_the_paper_preset_is_the_papers_recipe():
    config = load_config("sgdn")
    assert (config.loss.l1, config.loss.ssim, config.loss.fourier) == (1, 0.5, 0.1)
    assert (config.train.steps, config.train.batch_size, config.data.crop) == (420_000, 4, 256)
    assert config.train.lr == 4e-4
    assert config.train.lr * config.train.final_lr_ratio == pytest.approx(4e-8)


@pytest.mark.parametrize("name", shipped("presets"))
def test_every_preset_registers_under_its_own_name(name):
    assert load_config(name).run.register == name


def test_values_take_their_keys_type():
    config = typed(
        "train.lr=3e-5",
        "train.steps=1e3",
        "run.name=007",
        "data.uri=# O-HAZY: 2018/${oc.env:HOME}",
        "model.encoder_depths=[1,2,3,4]",
        "model.bridge=false",
        "run.register=null",
    )
    assert (config.train.lr, config.train.steps, config.run.name) == (3e-5, 1000, "007")
    assert config.data.uri == "# O-HAZY: 2018/${oc.env:HOME}"
    assert config.model.encoder_depths == (1, 2, 3, 4)
    assert (config.model.bridge, config.run.register) == (False, None)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.step=5", "Did you mean 'train.steps'"),
        ("lr=3e-5", "Did you mean 'train.lr'"),
        ("trian.steps=5", "Did you mean 'train.steps'"),
        ("model.bridge=flase", "model.bridge must be true or false"),
        ("train.steps=0", "at least 1"),
        ("train.steps=2.5", "whole number"),
        ("train.lr=nan", "must be a number"),
        ("train.lr=0,001", "must be a number"),
        ("train.precision=fp64", "Did you mean"),
        ("train=5", "section"),
        ("train.steps.x=5", "not a section"),
        ("data.crop=100", "multiple of 8"),
        ("run.name=../elsewhere", "only letters"),
        ("cluster.workers=5", "at least cluster.workers"),
        ("steps", "not KEY=VALUE"),
    ],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(UserError, match=message):
        typed(override)


def test_a_new_budget_replaces_the_old_one():
    assert typed("train.minutes=2").train.steps is None
    both = typed("train.minutes=2", "train.steps=7").train
    assert (both.minutes, both.steps) == (2, 7)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_editors_save_them(tmp_path, encoding):
    text = "base: sgdn-small\r\nmodel:\r\ntrain:\r\n  lr: '3e-5'\r\ndata.uri: fotos/café\r\n"
    (path := tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    config = load_config(str(path))
    assert (config.train.lr, config.data.uri, config.model.width) == (3e-5, "fotos/café", 16)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: mine.yaml", "its own base"),
        ("train: {steps: 5}", "names no network"),
        ("base: sgdn\ntrain: [", "not valid YAML"),
        ("base: sgdn\ntrain:\n  lr: 1\ntrain:\n  seed: 2", "duplicate key"),
        ("- 1", "key: value"),
        ("base: sgdn-smal", "Did you mean 'sgdn-small'"),
    ],
)
def test_broken_files_are_named(tmp_path, text, message):
    (path := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(str(path))


def test_the_reference_page_is_current():
    page = Path(__file__).parents[1] / "docs" / "config-keys.md"
    assert page.read_text().strip() == reference(), "Run `make reference`."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_a_windows_editor_is_read_rightly(tmp_path, encoding):
    text = "base: sgdn\r\n# Brume d\u2019été\r\nrun:\r\n  experiment: café\r\n"
    (path := tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    assert load_config(str(path)).run.experiment == "café"
