"""One test for each thing in `cluster/internals.py`. `tests/cluster` has a real autoscaler."""

import ast
from pathlib import Path

import psutil
import pytest
import ray
from pyarrow import fs
from ray.train.v2._internal.execution.storage import StorageContext

import raydehaze
from raydehaze.cluster import internals


def test_no_other_file_reaches_into_ray():
    package, offenders = Path(raydehaze.__file__).parent, set()
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom | ast.Attribute):
                text = ast.unparse(node).removeprefix("from ").removeprefix("import ")
                is_private = any(part in text for part in ("._", " _", ".v2", ".generated"))
                if text.startswith("unittest") or (text.startswith("ray.") and is_private):
                    offenders.add(path.relative_to(package).as_posix())
    assert offenders == {"cluster/internals.py"}


@pytest.mark.usefixtures("cluster")
def test_a_private_cluster_has_no_dashboard_and_listens_on_loopback():
    children = psutil.Process().children(recursive=True)
    commands = [" ".join(each.cmdline()) for each in children if each.status() != "zombie"]
    assert any("gcs_server" in command for command in commands)
    assert not any("dashboard/dashboard.py" in command for command in commands)
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]


@pytest.mark.usefixtures("cluster")
def test_a_fixed_cluster_has_no_autoscaler_to_ask():
    assert not internals.autoscales()
    assert not internals.is_refused("0" * 36)


@pytest.mark.usefixtures("cluster")
def test_storage_in_memory_passes_rays_check_from_another_process():
    storage = internals.memory_storage()
    context = StorageContext(storage["storage_path"], "checked", storage["storage_filesystem"])
    ray.get(ray.remote(lambda: context._check_validation_file()).remote())
    absent = storage["storage_filesystem"].get_file_info("/raydehaze/absent")
    assert absent.type == fs.FileType.NotFound
