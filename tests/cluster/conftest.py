import pytest
from harness import serve
from sandbox import Sandbox


@pytest.fixture(scope="session")
def services(s3, tmp_path_factory):
    """MinIO and an MLflow server, in place of the S3 stand-in of the other tests."""
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as box:
        tracking = box.environment["MLFLOW_TRACKING_URI"]
        box.environment["MLFLOW_TRACKING_URI"] = tracking.replace("//", "//me:planted-in-a-url@")
        box.environment["MLFLOW_TRACKING_PASSWORD"] = "planted-in-a-variable"
        with serve(box):
            yield box


@pytest.fixture(scope="module")
def sandbox(services):
    """A head, and two nodes that hold one worker each."""
    services.start_head()
    for name in ("node-0", "node-1"):
        services.start_node(name, cpus=1)
    yield services
    for name in services.processes.keys() - {"s3", "mlflow"}:
        services.kill(name)
