"""The files of `infra/`, checked offline. None of this is a run on Kubernetes, Docker or AWS."""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

import jsonschema
import psutil
import pytest
import ray.scripts.scripts
import yaml
from harness import command, succeeded, until
from hosts import launchers_ray_settings
from mlflow.cli import server as mlflow_server
from typer.main import get_group

import raydehaze
from raydehaze.cli.app import app
from raydehaze.cli.checks import check_command
from raydehaze.cluster.train import STOP_SECONDS

ROOT = Path(__file__).parents[2]
INFRA = ROOT / "infra"
PINNED = dict(re.findall(r"(.+)==(.+)", (ROOT / "constraints.txt").read_text()))
IMAGE = f"raydehaze:{raydehaze.__version__}"
MANIFESTS = {path.name: yaml.safe_load(path.read_text()) for path in INFRA.glob("kuberay/*")}
JOBS = [name for name in MANIFESTS if MANIFESTS[name]["kind"] == "RayJob"]


def cluster_spec(manifest):
    return manifest["spec"].get("rayClusterSpec", manifest["spec"])


def strict(schema):
    if isinstance(schema, dict):
        closed = {"additionalProperties": False} if schema.get("type") == "object" else {}
        inner = {key: strict(value) for key, value in schema.items()}
        return closed | inner if "properties" in schema else inner
    return schema


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_fits_kuberays_schema(name):
    if not (path := Path(os.environ.get("KUBERAY_SCHEMA", ""))).is_file():
        pytest.skip("KUBERAY_SCHEMA names no gzipped JSON schema of RayJob")
    schema = strict(json.loads(gzip.decompress(path.read_bytes())))["properties"]["spec"]
    if name not in JOBS:
        schema = schema["properties"]["rayClusterSpec"]
    jsonschema.validate(MANIFESTS[name]["spec"], schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(MANIFESTS[name]["spec"] | {"misspelt": 1}, schema)


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_agrees_with_the_image(name):
    manifest, spec = MANIFESTS[name], cluster_spec(MANIFESTS[name])
    assert (manifest["apiVersion"], spec["rayVersion"]) == ("ray.io/v1", PINNED["ray"])
    assert len(manifest["metadata"]["name"]) <= 47
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        assert [each["image"] for each in group["template"]["spec"]["containers"]] == [IMAGE]
        options = [f"--{key}={value}" for key, value in group["rayStartParams"].items()]
        ray.scripts.scripts.start.make_context("start", options)


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_has_the_settings_that_the_hosts_are_tested_with(name):
    spec = cluster_spec(MANIFESTS[name])
    pods = [each["template"]["spec"] for each in (spec["headGroupSpec"], *spec["workerGroupSpecs"])]
    variables = {each["name"]: each["value"] for each in pods[0]["containers"][0]["env"]}
    assert variables == launchers_ray_settings() != {}
    assert all(f"{n}={v}" in (INFRA / "slurm.sh").read_text() for n, v in variables.items())
    for pod in pods:
        assert pod["terminationGracePeriodSeconds"] > STOP_SECONDS
        assert pod["containers"][0]["lifecycle"] == pods[0]["containers"][0]["lifecycle"]


@pytest.mark.parametrize("name", JOBS)
def test_a_jobs_entrypoint_parses_and_can_resume(name):
    spec = MANIFESTS[name]["spec"]
    program, *arguments = shlex.split(spec["entrypoint"])
    assert (program, check_command(get_group(app), arguments)[0]) == ("raydehaze", arguments[1])
    keys = dict(argument.split("=") for argument in arguments[2:])
    assert (keys["run.storage"][:5], "run.name" in keys) == ("s3://", True)
    gpus = int(keys.get("cluster.workers") or keys["search.concurrency"])
    assert gpus <= spec["rayClusterSpec"]["workerGroupSpecs"][0]["maxReplicas"]
    ray.runtime_env.RuntimeEnv(**yaml.safe_load(spec["runtimeEnvYAML"]))


def test_the_launcher_file_fits_rays_schema():
    launcher = yaml.safe_load((INFRA / "aws.yaml").read_text())
    schema = resources.files("ray.autoscaler").joinpath("ray-schema.json").read_text()
    jsonschema.validate(launcher, json.loads(schema))
    assert launcher["docker"]["image"] == IMAGE
    assert all(kind["node_config"]["ImageId"] for kind in launcher["available_node_types"].values())
    for line in launcher["head_start_ray_commands"] + launcher["worker_start_ray_commands"]:
        ray.scripts.scripts.start.make_context("start", line.partition("ray start")[2].split())


def test_the_dockerfile_copies_all_that_the_wheel_needs(tmp_path):
    text = (INFRA / "Dockerfile").read_text()
    python = (ROOT / ".python-version").read_text().strip().replace(".", "")
    assert f"FROM rayproject/ray:{PINNED['ray']}-py{python}" in text
    assert f"-t {IMAGE}" in text
    for *sources, target in map(str.split, re.findall(r"^COPY --chown=ray (.*)", text, re.M)):
        for source in (ROOT / name for name in sources):
            folder = tmp_path / target.removeprefix("/tmp/source/")
            folder.mkdir(exist_ok=True)
            shutil.copy(source, folder) if source.is_file() else shutil.copytree(
                source, folder, dirs_exist_ok=True
            )
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True
    )
    assert list(tmp_path.glob(f"dist/raydehaze-{raydehaze.__version__}-*.whl"))


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_has_no_default_password_and_publishes_on_loopback_only():
    def resolved(variables):
        arguments = ["docker-compose", "--file", INFRA / "compose.yaml", "config", "--format=json"]
        environment = variables | {"PATH": os.environ["PATH"]}
        return subprocess.run(arguments, capture_output=True, text=True, env=environment)

    keys = dict.fromkeys(["POSTGRES_PASSWORD", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "x")
    for missing in keys:
        assert missing in resolved({key: "x" for key in keys if key != missing}).stderr
    services = succeeded(resolved(keys))["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2
    assert f"mlflow=={PINNED['mlflow']} " in services["mlflow"]["build"]["dockerfile_inline"]
    mlflow_server.make_context("server", services["mlflow"]["command"][2:])
    compile(services["bucket"]["command"][2], "bucket", "exec")


def test_the_copied_sandbox_script_serves_jobs_and_ends_what_it_started(tmp_path):
    written = succeeded(command("init", str(tmp_path), "--json"))["written"]
    assert {name.removeprefix("infra/") for name in written if name.startswith("infra/")} == {
        *("Dockerfile", "aws.yaml", "compose.yaml", "sandbox.py", "slurm.sh"),  # All tested.
        *(f"kuberay/{name}" for name in MANIFESTS),
    }
    script = psutil.Popen([sys.executable, "infra/sandbox.py", "box", "--nodes=1"], cwd=tmp_path)
    try:
        settings = until(lambda: (file := tmp_path / "box/env").exists() and file.read_text())
        variables = os.environ | dict(re.findall(r"export (\w+)=(.*)", settings))
        done = command("submit", "--", "inspect", "hazy", "--json", env=variables)
        assert succeeded(done)["parameters"] == 0
        started = script.children(recursive=True)
    finally:
        script.terminate()
    assert script.wait(30) == 0
    alive = psutil.wait_procs(started, 10)[1]
    assert [each.cmdline() for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
