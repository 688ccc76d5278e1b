"""Users' own networks and losses."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import (
    TINY_RUN,
    as_vector,
    last_weights,
    own_settings,
    photo,
    random_batch,
    tiny_affine,
    tiny_config,
    tiny_harmo,
)

import raydehaze
from raydehaze.config.code import with_package_renamed
from raydehaze.config.fields import to_plain
from raydehaze.config.files import parse_overrides, shipped_folder
from raydehaze.config.identity import changes, identity
from raydehaze.config.space import read_space
from raydehaze.data.mixture import Mixture
from raydehaze.errors import UserError
from raydehaze.evaluation.metrics import psnr
from raydehaze.inference.bundle import Bundle
from raydehaze.networks.configs import load_config, recipe_for
from raydehaze.search.objective import objective_of
from raydehaze.search.trial import Trial
from raydehaze.storage.location import Location
from raydehaze.training.checkpoints import Checkpoints
from raydehaze.training.job import Job
from raydehaze.training.learner import Learner
from raydehaze.training.loop import fit
from raydehaze.training.runtime import Runtime

EXAMPLES = shipped_folder("examples")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, dataset):
    folder = tmp_path_factory.mktemp("own")
    config = load_config(
        "custom", own_settings(folder) | {"train.steps": 8, "model.args.consumed": [1]}
    )
    (folder / "mine.py").unlink()
    job = Job(config, Mixture((dataset,)), Location.of(folder / "run"))
    return job, fit(job, Runtime(), lambda report: None).best


def test_the_bundle_runs_its_code_only_when_trusted_and_at_any_size(trained):
    with pytest.raises(UserError, match=r"mine.py:Net.*--trust-code"):
        raydehaze.load(trained[1].uri)
    dehaze = raydehaze.load(trained[1].uri, trust_code=True)
    assert dehaze.model.size_multiple == 12
    for size in ((1, 1), (13, 7), (37, 53)):
        assert dehaze(photo(0, *size)).shape == (*size, 3)


def test_the_shipped_weights_have_the_batch_statistics(trained):
    shipped = Bundle.load(trained[1], trust_code=True).model.module.down[1]
    assert shipped.num_batches_tracked == 8
    assert shipped.running_mean.equal(last_weights(trained[0].folder)["module.down.1.running_mean"])


def test_a_run_with_dropout_resumes_exactly(trained, tmp_path):
    job = replace(trained[0], folder=Location.of(tmp_path))
    fit(job, Runtime(), lambda report: report.step == 3)
    assert Checkpoints(job.folder).restore().position.step < 8
    fit(job, Runtime(), lambda report: None)
    assert as_vector(last_weights(job.folder)).equal(as_vector(last_weights(trained[0].folder)))


def test_the_model_travels_to_another_process(trained):
    model = Bundle.load(trained[1], trust_code=True).model
    script = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer).module).__name__)"
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(model))
        == b"Net\n"
    )


def test_it_is_counted_and_exported(trained, tmp_path):
    assert raydehaze.inspect(trained[1].uri, trust_code=True)["macs"] > 0
    raydehaze.export(trained[1].uri, out := str(tmp_path / "own.onnx"), trust_code=True)
    [clear] = onnxruntime.InferenceSession(out).run(None, {"hazy": (hazy := photo(1, 50, 71))})
    assert psnr(clear, raydehaze.load(trained[1].uri, precision="fp32", trust_code=True)(hazy)) > 50


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.target=null", "Name your network"),
        ("model.target=absent.py:Net", r"absent.py, which does not exist"),
        ("model.target=mine.py", "FILE.py:NAME"),
        ("model.target=mine.py:Nett", "Did you mean 'Net'"),
        ("model.target=absent.module:Net", "No module named 'absent'"),
        ("model.target=mine.py:Halves", r"\[1, 3, 24, 24\], and returns \[1, 3, 12, 12\]"),
        ("model.target=broken.py:Net", r"SyntaxError.*line 1"),
        ("model.args.widht=4", "unexpected keyword argument 'widht'"),
        ("data.crop=32", r"at line \d+(.|\n)*set data.crop"),
        ("loss.extra.smooth.target=mine.py:per_pixel", "must return a scalar"),
        ("loss.extra.smooth.target=mine.py:detached", "has no gradient"),
        ("loss.extra.smoth.weight=2", "needs loss.extra.smoth.target"),
        ("loss.extra.smooth.wieght=2", "Did you mean 'loss.extra.smooth.weight'"),
        ("loss.extra.l1.target=mine.py:smooth", "no other term has"),
    ],
)
def test_a_mistake_is_named_before_ray_starts(override, message, tmp_path, pairs, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_ADDRESS", "http://refused.invalid")
    (tmp_path / "broken.py").write_text("class Net(:")
    settings = own_settings(tmp_path) | {"data.uri": pairs.uri} | parse_overrides([override])
    with pytest.raises(UserError, match=message):
        raydehaze.train("custom", settings)


def test_a_file_is_found_beside_its_config_and_known_by_its_code(tmp_path):
    first = load_config("custom", own_settings(tmp_path) | {"loss.extra": None})
    (tmp_path / "mine.yaml").write_text(
        "base: custom\nmodel: {target: 'mine.py:Net', args: {a: '07'}}"
    )
    assert load_config(str(tmp_path / "mine.yaml")).model.args == {"a": "07"}

    def differences(addition, **others):
        (moved := tmp_path / "moved.py").write_bytes(first.model.target.source + addition)
        settings = own_settings(tmp_path) | {"model.target": f"{moved}:Net"} | others
        return changes(identity(first), identity(load_config("custom", settings)), type(first))

    assert differences(b"# A comment.") == []
    assert "model.target was Net of code" in differences(b"Net = Halves")[0]
    assert differences(b"", **{"model.args.width": 9}) == [
        "model.args.width was unset and is now 9"
    ]


def test_arguments_and_weights_can_be_searched(tmp_path):
    (space := tmp_path / "space.yaml").write_text("""
base: custom
model.args.dropout: 0.1
space:
  model: {args: {width: {low: 8, high: 16}, dropout: {low: 0, high: 1}}}
  loss.extra.smooth.weight: {low: 0, high: 2}
""")
    objective = objective_of(read_space(str(space), own_settings(tmp_path)))
    (tmp_path / "mine.py").unlink()
    base = objective.base_params()
    assert base == {"model.args.dropout": 0.1, "loss.extra.smooth.weight": 1}
    config = objective.config(params := objective.propose([Trial(0, base)]))
    module = recipe_for(config).network.module
    assert module.mix.in_channels == params["model.args.width"]
    assert 0 < module.up[0].p == params["model.args.dropout"] < 1
    assert config.loss.extra["smooth"].weight == params["loss.extra.smooth.weight"]


def first_step(config):
    torch.manual_seed(0)
    return Learner(recipe_for(config), config.train, Runtime()).step(random_batch(), 0, 0).read()


@pytest.mark.parametrize("network", ["sgdn", "harmo", "affine"])
def test_a_perceptual_loss_joins_any_presets_own(network, encoder):
    make = {"sgdn": tiny_config, "harmo": tiny_harmo, "affine": lambda o: tiny_affine(encoder, o)}[
        network
    ]
    term = {"target": f"{EXAMPLES}/perceptual.py:Perceptual", "args.encoder": str(encoder)}
    plain, light, heavy = (
        first_step(make({"train.batch_size": 4, "loss.extra.seen": term | {"weight": weight}}))
        for weight in (0, 1, 3)
    )
    assert heavy["loss/seen"] == pytest.approx(3 * light["loss/seen"])
    assert light["loss/total"] == pytest.approx(plain["loss/total"] + light["loss/seen"])
    assert heavy["gradient_norm"] != plain["gradient_norm"]


def test_a_loss_may_be_constant_on_some_batches(tmp_path):
    settings = own_settings(tmp_path) | {"loss.extra.masked.target": f"{tmp_path}/mine.py:masked"}
    config = tiny_config({key: settings[key] for key in settings if key.startswith("loss.")})
    recipe_for(config).check()
    assert first_step(config)["loss/masked"] == 0


def test_a_searched_models_config_cannot_bring_in_code(tmp_path):
    recipe = recipe_for(config := tiny_harmo())
    stored = to_plain(config) | {"loss": "{extra: {x: {target: 'os:getcwd'}}}"}
    Bundle("harmo", recipe.assemble(recipe.network), config=stored).save(Location.of(tmp_path))
    with pytest.raises(UserError, match=r"takes no loss.extra.x.target"):
        raydehaze.tune("harmo-sampler", {"search.model": str(tmp_path)})


@pytest.mark.parametrize(
    "statement",
    [
        "from raydehaze.path import sep as found",
        "import raydehaze.path as p; found = p.sep",
        "import raydehaze as r; found = r.sep",
        "import raydehaze.path; found = raydehaze.path.sep",
        "import raydehaze  # Alone.\nfound = raydehaze.sep",
    ],
)
def test_each_form_of_import_follows_the_package_to_its_new_name(statement):
    exec(with_package_renamed(statement.encode(), "os"), names := {})
    assert names["found"] == "/"


def test_the_example_starts_by_changing_nothing():
    file = EXAMPLES / "network.py"
    own = {"model.target": f"{file}:TinyUNet", "loss.extra.edges.target": f"{file}:edge_loss"}
    batch = random_batch()
    error = np.abs(batch["hazy"] / 255 - batch["clear"] / 255).mean()
    losses = first_step(load_config("custom", TINY_RUN | own | {"train.batch_size": 4}))
    assert (losses["loss/l1"], losses["loss/edges"] > 0) == (pytest.approx(error), True)
