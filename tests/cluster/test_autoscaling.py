"""Ray's real autoscaler, with the provider that starts its nodes on this machine."""

import json

import pytest
from harness import Run, command, succeeded
from ray.autoscaler._private.fake_multi_node import node_provider

HEAD = node_provider.FAKE_HEAD_NODE_TYPE


@pytest.fixture(scope="module", autouse=True)
def empty_cluster(services):
    """A head that may grow by two CPU nodes."""
    provider = {"type": "external", "module": f"{node_provider.__name__}.FakeMultiNodeProvider"}
    provider |= {"use_node_id_as_ip": True, "launch_multiple": True}
    provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
    provider["gcs_address"] = f"127.0.0.1:{services.ports['gcs']}"
    small = {"CPU": 1, "object_store_memory": 1 << 29}
    config = {
        "cluster_name": "growing",
        "max_workers": 2,
        "provider": provider,
        "idle_timeout_minutes": 5,
        "cluster_synced_files": [],
        **{key: {} for key in ("auth", "docker", "file_mounts")},
        **{f"{node}setup_commands": [] for node in ("", "head_", "worker_")},
        "head_node_type": HEAD,
        "available_node_types": {
            HEAD: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "small": {"resources": small, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
    }
    (file := services.folder / "autoscaling.yaml").write_text(json.dumps(config))
    variables = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1"}
    variables |= {"AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_NODE_TYPE_NAME": HEAD}
    variables |= dict.fromkeys(
        ["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"],
        node_provider.FAKE_HEAD_NODE_ID,
    )
    services.start_head(variables, autoscaling_config=str(file))
    yield
    services.kill("head")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"cluster.workers": 3}, "cannot supply 3"), ({"cluster.device": "cuda"}, "needs 2 GPU")],
)
def test_more_than_it_can_grow_to_is_refused(changes, cause):
    done = command("submit", "--", *Run("greedy", changes).arguments(), timeout=120)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_it_grows_for_a_run_that_fits():
    assert succeeded(Run("grown", {"train.steps": 4}).start().follow())["steps"] == 4
