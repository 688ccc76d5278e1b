"""The very commands of `infra/compose.yaml`, against PostgreSQL and S3 under their names there."""

import re
import shlex
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from hosts import INFRA, Hosts
from mlflow import MlflowClient

SERVICES = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]
SECRET = "a-planted-password"
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]  # PostgreSQL refuses root.


def start_stores(hosts, variables):
    (password := hosts.folder / "password").write_text(SECRET)
    programs = Path(shutil.which("initdb")).resolve().parent  # All of one version.
    create = [
        programs / "initdb",
        "data",
        "--username=mlflow",
        "--auth=scram-sha-256",
        f"--pwfile={password}",
    ]
    subprocess.run([*hosts.on("host-0"), *AS_A_USER, *create], check=True)
    postgres = [*AS_A_USER, programs / "postgres", "-D", "data", "-k", "", "-h", "*"]
    hosts.spawn_on("host-0", "postgres", postgres, port=5432)
    keys = {"MINIO_ROOT_USER": SECRET, "MINIO_ROOT_PASSWORD": SECRET}
    hosts.spawn_on("host-0", "s3", ["minio", "server", "s3", "--address=:8333"], keys, 8333)
    database = ["createdb", "--host=postgres", "--username=mlflow", "mlflow"]
    for command in (database, SERVICES["bucket"]["command"]):
        hosts.spawn_on("host-0", "once", command, variables)
        assert hosts.processes["once"].wait(60) == 0


@pytest.mark.skipif(not shutil.which("initdb"), reason="needs PostgreSQL")
def test_mlflow_starts_and_keeps_a_run_with_its_files(tmp_path, monkeypatch):
    service = SERVICES["mlflow"]
    [packages] = re.findall("--no-cache-dir (.*)", service["build"]["dockerfile_inline"])
    for package in shlex.split(packages):  # So that this environment stands in for the image.
        assert metadata.version(re.match(r"[\w-]+", package)[0])
    variables = {n: re.sub(r"\$\{.*\}", SECRET, v) for n, v in service["environment"].items()}
    # The address in aws.yaml must suit a server that allows no hosts of its own.
    del variables["MLFLOW_SERVER_ALLOWED_HOSTS"]
    [address] = re.findall(r"MLFLOW_TRACKING_URI=(\S+)", (INFRA / "aws.yaml").read_text())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)

    with Hosts(tmp_path, 1, aliases="postgres s3") as hosts:
        start_stores(hosts, variables)
        hosts.spawn_on("host-0", "mlflow", service["command"], variables, 5000)
        client = MlflowClient(address)
        run = client.create_run(client.create_experiment("haze")).info.run_id
        client.log_metric(run, "psnr", 20)
        client.log_text(run, "kept", "note.txt")
        client.create_registered_model("sgdn")
        assert client.get_run(run).data.metrics == {"psnr": 20}
        assert [file.path for file in client.list_artifacts(run)] == ["note.txt"]
    assert SECRET not in (tmp_path / "mlflow.log").read_text()
