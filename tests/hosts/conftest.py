import pytest
from harness import serve
from hosts import Hosts


@pytest.fixture(scope="module")
def hosts(s3, tmp_path_factory):
    """Three, with S3 and MLflow beside them. Ray is not started."""
    with Hosts(tmp_path_factory.mktemp("hosts"), 3) as hosts, serve(hosts):
        yield hosts
