import os
import time

import boto3
import pytest
import safetensors.torch
import torch
from helpers import photo, write_image, write_pairs
from hypothesis import settings
from moto.server import ThreadedMotoServer

from raydehaze.cluster import session
from raydehaze.cluster.scope import cluster_scope
from raydehaze.data.dataset import DatasetRef
from raydehaze.networks.affine.convnext import VARIANTS, ConvNext
from raydehaze.storage.location import Location
from raydehaze.workflows.prepare import prepare

os.environ["HF_HUB_OFFLINE"] = "1"  # Read when the test modules import transformers.
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if time.time() > float(os.environ.get("TESTS_START_BEFORE", "inf")):
        pytest.skip(f"NOT RUN, for lack of time: {item.nodeid}")


@pytest.fixture(scope="session", autouse=True)
def s3():
    """An S3 server on loopback. Nothing in the developer's environment reaches the tests."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "MLFLOW_TRACKING", "RAY_ADDRESS")):
                patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "planted-secret-value")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        boto3.client("s3").create_bucket(Bucket="haze")
        yield Location.of("s3://haze")
    server.stop()


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAYDEHAZE_HOME", str(folder))
        yield folder


@pytest.fixture(scope="module")
def cluster(s3):
    with cluster_scope():
        session.connect()
        yield


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    """Twelve scenes with two hazy images each, in three sizes, one of them below the crop."""
    return write_pairs(Location.of(tmp_path_factory.mktemp("pairs")), scenes=12, variants=2)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    root = Location.of(tmp_path_factory.mktemp("photos"))
    for seed in range(10):
        write_image(root / f"{seed}.jpg", photo(100 + seed))
    return root


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A folder as timm publishes one, with random weights."""
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(1)
    weights = {
        name: weight[..., None, None] if ".mlp." in name and weight.ndim == 2 else weight
        for name, weight in ConvNext(VARIANTS["convnext_atto"]).state_dict().items()
    }
    weights["head.fc.bias"] = torch.zeros(1000)
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text('{"architecture": "convnext_atto"}')
    return folder


@pytest.fixture(scope="session")
def prepare_here(tmp_path_factory):
    def prepared(root, skip_bad=False):
        folder = Location.of(tmp_path_factory.mktemp("shards"))
        prepare(root.uri, folder.uri, skip_bad=skip_bad)
        return DatasetRef.at(folder)

    return prepared


@pytest.fixture(scope="session")
def dataset(pairs, prepare_here):
    return prepare_here(pairs)
