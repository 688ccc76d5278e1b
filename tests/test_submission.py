"""The parts of `submit` and `init` that need no cluster. `tests/cluster` has the rest."""

import pytest
from typer.main import get_group

import raydehaze
from raydehaze.cli.app import app
from raydehaze.cli.checks import check_command
from raydehaze.cluster.job_package import JobPackage
from raydehaze.config.files import JOB_FOLDER
from raydehaze.errors import UserError
from raydehaze.networks.configs import load_config
from raydehaze.pipeline.spec import load_pipeline
from raydehaze.storage.location import Location
from raydehaze.tracking.store import open_client
from raydehaze.workflows.init import init


def test_a_pipeline_travels_with_every_file_that_it_names(tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    (tmp_path / "mine.yml").write_text("base: sgdn\nrun: {experiment: '1e3'}  # A private note.")
    (work / "mine.yaml").write_text(f"base: {tmp_path}/mine.yml\ntrain: {{lr: 3e-5}}")
    (work / "all.yaml").write_text("stages: {a: {verb: train, config: mine.yaml}}")
    monkeypatch.chdir(tmp_path)
    expected, job_package = load_config("work/mine.yaml"), JobPackage(tmp_path / "staged")
    packed = job_package.pack(["run", "work/all.yaml", "data.uri=s3://b/p"], "work/all.yaml")
    assert packed == ["run", "all.yaml", "data.uri=s3://b/p"]
    for file in (tmp_path / "mine.yml", *work.iterdir()):
        file.unlink()
    monkeypatch.chdir(folder := job_package.package / JOB_FOLDER)
    assert load_config(load_pipeline("all.yaml", {}).stages[0].arguments["config"]) == expected
    assert not any("private" in file.read_text() for file in folder.iterdir())


@pytest.mark.parametrize("secret", ["planted-secret-value", "http://me:hunter2@host"])
def test_a_credential_in_a_file_is_not_shipped(tmp_path, secret):
    (file := tmp_path / "mine.yaml").write_text(f"base: sgdn\nrun: {{experiment: '{secret}'}}")
    with pytest.raises(UserError, match="holds a credential"):
        JobPackage(tmp_path / "staged").pack(["train", str(file)], str(file))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["trian", "sgdn"], "Did you mean 'train'"),
        (["train", "sgdn", "train.step=1"], "train.steps"),
        (["tune", "sgdn-losses", "search.trails=1"], "search.trials"),
        (["train", "sgdn", "cluster.min_workers=2"], "needs cluster.workers"),
    ],
)
def test_mistakes_are_found_before_submitting(command, message):
    with pytest.raises(UserError, match=message):
        check_command(get_group(app), command)


def test_a_job_may_not_keep_results_on_its_pods_own_disk(monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("RAYDEHAZE_HOME", "/in-the-pod")
    with pytest.raises(UserError, match="deleted when this Ray job ends"):
        Location.of("/in-the-pod/runs").check_writable()
    with pytest.raises(UserError, match="MLflow's records"):
        open_client()
    Location.of("/dev/shm").check_writable()  # A mounted volume.


def test_init_leaves_edited_files_alone(tmp_path):
    written = init(str(tmp_path))["written"]
    assert {"pipelines/demo.yaml", "tune_spaces/sgdn-losses.yaml", "infra/aws.yaml"} < set(written)
    (tmp_path / "infra/aws.yaml").write_text("edited")
    assert init(str(tmp_path))["kept"] == written
    assert (tmp_path / "infra/aws.yaml").read_text() == "edited"


@pytest.mark.parametrize(
    "command",
    [
        ["train", "sgdn", "data.uri=[s3://b/a,pairs]"],
        ["train", "local.yaml", "run.name=a"],
        ["tune", "sgdn-losses", "data.uri=pairs"],
        ["run", "sgdn-table3", "pairs=s3://b/a", "test=pairs"],
        ["evaluate", "hazy", "models:/a/1", "--data", "s3://b/a", "--data", "pairs"],
        ["dehaze", "starter", "pairs", "--out", "s3://b/a"],
    ],
)
def test_a_relative_data_path_is_refused_before_any_cluster_is_asked(
    command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "local.yaml").write_text("base: sgdn\ndata: {uri: pairs}")
    config, paths = check_command(get_group(app), command)
    with pytest.raises(UserError, match=r"^pairs is a path on this machine"):
        raydehaze.submit(command, config=config, paths=paths)
