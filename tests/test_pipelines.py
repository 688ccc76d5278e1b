from dataclasses import replace

import pytest
from commands import Watched, typed
from helpers import TINY_SGDN, photo, write_image, write_pairs

from raydehaze.config.files import parse_overrides
from raydehaze.errors import UserError
from raydehaze.pipeline.spec import load_pipeline
from raydehaze.storage.location import Location
from raydehaze.workflows import run as runner
from raydehaze.workflows.run import run

COPY_AND_SCORE = """
params:
  pairs: null
stages:
  copy: {verb: dehaze, model: hazy, images: "${pairs}", out: "${folder}"}
  scores: {verb: evaluate, models: [hazy], data: "${copy.out}"}
"""


def test_a_rerun_skips_what_is_finished_and_redoes_what_is_stale(tmp_path):
    (path := tmp_path / "copy.yaml").write_text(COPY_AND_SCORE)
    pairs = write_pairs(Location.of(tmp_path / "pairs"), 2)

    def rerun():
        stages = run(str(path), parse_overrides([f"pairs={pairs}"]))["stages"]
        return [stage["skipped"] for stage in stages], stages

    skipped, first = rerun()
    assert skipped == [False, False]
    assert rerun()[0] == [True, True]
    (Location.of(first[0]["result"]["out"]) / "hazy/0_0.png").delete()
    assert rerun()[0] == [False, False]
    write_image(pairs / "hazy/0_0.png", photo(0))
    skipped, last = rerun()
    assert skipped == [False, False]
    assert last[1]["result"]["results"][0]["psnr"] > first[1]["result"]["results"][0]["psnr"]


def test_a_folder_that_is_named_like_a_baseline_is_still_watched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stage = "stages: {a: {verb: prepare, hazy: hazy, out: shards}}"
    (tmp_path / "named.yaml").write_text(stage)
    for count in (1, 2):
        write_image(Location.of(f"hazy/{count}.png"), photo(count))
        assert run("named.yaml")["stages"][0]["result"]["pairs"] == count


def test_config_keys_reach_the_train_stages():
    stages = load_pipeline("demo", parse_overrides(["train.steps=3"])).stages
    overrides = next(stage for stage in stages if stage.verb == "train").arguments["overrides"]
    assert overrides["train.steps"] == "3"
    assert "train.minutes" not in overrides


@pytest.mark.parametrize("name", ["rw2ah", "smoke", "its", "ots", "haze4k", "dense-haze"])
def test_a_papers_pipeline_prepares_its_protocols_split(name, tmp_path, monkeypatch):
    expected = {"smoke": 8, "dense-haze": 5, "its": 0, "ots": 0}.get(name, 2)
    root = Location.of(tmp_path)
    sets = {"smoke": {"indoor_": 35, "outdoor_": 45, "": 55}, "dense-haze": {"": 55}}.get(name, {})
    for kind, count in sets.items():
        for number in range(1, count + 1):
            for role in ("hazy", "GT"):
                write_image(root / f"{kind}set/{number:02}_{kind}{role}.png", photo(number, 8, 8))
    for folder in () if sets else ("train", "test")[: 1 + bool(expected)]:
        write_pairs(root / folder, 2, first=len(folder))
    given = parse_overrides([f"pairs={root}", *["test=sots"] * (not expected)])
    pipeline = load_pipeline(name, given)
    monkeypatch.setattr(
        runner, "load_pipeline", lambda *_: replace(pipeline, stages=pipeline.stages[:1])
    )
    assert run(name, given)["stages"][0]["result"]["splits"]["test"] == expected


def test_a_mix_may_name_the_results_of_earlier_stages(tmp_path):
    (path := tmp_path / "mix.yaml").write_text("""
stages:
  a: {verb: photos, out: a}
  b:
    verb: train
    config: sgdn
    overrides:
      data: {uri: ["${a.out}/1", "${a.out}/2"], weights: [3, 1], photos: "${a.out}"}
      haze.noise: 0
""")
    assert load_pipeline(str(path), {}).stages[1].arguments["overrides"]["data.weights"] == [3, 1]


def test_search_keys_reach_only_the_search():
    given = parse_overrides(["pairs=a", "test=b", "search.trials=3", "data.crop=64"])
    search, training, _ = load_pipeline("search-and-train", given).stages
    assert {"search.trials", "data.crop"} <= search.arguments["overrides"].keys()
    assert training.arguments["overrides"].keys() & given.keys() == {"data.crop"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COPY_AND_SCORE, "needs a value for pairs"),
        ("stages: {a: {verb: trian}}", "Did you mean 'train'"),
        ("stages: {a: {verb: prepare, sorce: x, out: y}}", "prepare takes source"),
        ("stages: {a: {verb: prepare, source: '${b.out}', out: y}}", r"unknown \$\{b.out\}"),
        ("stages: {a: {verb: train, config: sgdn, overrides: {train.step: 1}}}", "train.steps"),
        ("stages: {a: {verb: dehaze, images: x}}", "required argument: 'out'"),
        ("stages: [1]", "each a mapping"),
    ],
)
def test_mistakes_are_found_before_any_stage_runs(tmp_path, text, message):
    (path := tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_pipeline(str(path), {})


@pytest.mark.slow
def test_a_killed_pipeline_resumes_with_another_micro_batch(tmp_path, dataset, home):
    (path := tmp_path / "killed.yaml").write_text("stages: {a: {verb: train, config: sgdn-small}}")
    settings = TINY_SGDN | {"data.uri": dataset.folder.uri, "train.steps": 100}
    first = Watched(["run", str(path), *typed(settings), "train.checkpoint_every=5"], tmp_path)
    first.until(lambda: any(home.glob("runs/killed-a-*/checkpoints/*/manifest.json")))
    first.process.kill()
    first.until()
    first.end_children()
    [stage] = run(str(path), settings | {"train.micro_batch": 1, "cluster.workers": 2})["stages"]
    assert 5 <= stage["result"]["resumed_from"] < 100
