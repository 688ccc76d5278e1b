import base64
import os
import shutil
import socket
import subprocess
import threading
import time

import pytest
from helpers import tiny_config, write_pairs
from moto import settings as moto_settings
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import serving

import raydehaze
from raydehaze.cluster.spread import _on_threads
from raydehaze.data.dataset import DatasetRef
from raydehaze.data.mixture import Mixture
from raydehaze.environment import environment
from raydehaze.errors import UserError
from raydehaze.storage import remote
from raydehaze.storage.lease import lease_run
from raydehaze.storage.location import Location
from raydehaze.storage.waiting import waiting
from raydehaze.training.job import Job
from raydehaze.training.loop import fit
from raydehaze.training.runtime import Runtime


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    """Azurite, Microsoft's emulator."""
    if not shutil.which("azurite-blob"):
        pytest.skip("needs azurite-blob")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key = base64.b64encode(b"a key for the tests").decode()
    address = f"AccountName=haze;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/haze"
    command = ["azurite-blob", f"--blobPort={port}", "--blobHost=127.0.0.1", "--disableTelemetry"]
    command += ["--inMemoryPersistence", "--silent", "--skipApiVersionCheck"]
    variables = os.environ | {"AZURITE_ACCOUNTS": f"haze:{key}"}
    with (
        subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as server,
        environment(AZURE_STORAGE_CONNECTION_STRING=f"DefaultEndpointsProtocol=http;{address}"),
    ):
        try:
            next(line for line in server.stdout if "listens" in line)
            remote.filesystem("az").mkdir("haze")
            yield Location.of("az://haze")
        finally:
            server.kill()


@pytest.fixture(params=["local", "s3", "azure"])
def folder(request, tmp_path):
    if request.param == "local":
        return Location.of(tmp_path)
    return request.getfixturevalue(request.param) / tmp_path.name


def test_files_round_trip_under_awkward_names(folder):
    name = "# O-HAZY 2018/café +100%?.gz"
    assert folder.files() == []
    (folder / name).write(b"12345")
    assert [(file.name, file.size) for file in folder.files()] == [(name, 5)]
    assert (folder / name).read() == b"12345"
    assert (folder / name).read_range(1, 3) == b"234"
    assert (folder / name).entry().size == 5
    (kept := folder / "# O-HAZY 2018-kept/[a]*").write(b"")
    assert sorted((f.name, f.size) for f in folder.children()) == [
        ("# O-HAZY 2018", -1),
        (kept.parent.name, -1),
    ]
    assert ((folder / name).files(), kept.read(), kept.parent.is_file()) == ([], b"", False)
    (folder / "# O-HAZY 2018").delete()
    assert [folder / file.name for file in folder.files()] == [kept]
    assert not (folder / name).exists()


@pytest.mark.slow
def test_pairs_are_prepared_trained_on_and_dehazed_in_azure(azure):
    shards = raydehaze.prepare(write_pairs(azure / "pairs", 4).uri, (azure / "shards").uri)
    data = Mixture((DatasetRef.at(Location.of(shards["dataset"])),))
    with lease_run(azure / "run") as lease:
        job = Job(tiny_config({"train.checkpoint_every": 1}), data, azure / "run", lease=lease)
        best = fit(job, Runtime(), lambda report: None).best
    for skipped in (0, 4):
        done = raydehaze.dehaze(best.uri, "az://haze/pairs/hazy", "az://haze/clear")
        assert (done["images"], done["skipped"]) == (4, skipped)
    with pytest.raises(UserError, match="bucket does not exist"):
        Location.of("az://absent/pairs").files()


def test_links_are_followed(tmp_path):
    (Location.of(tmp_path) / "real/a.png").write(b"123")
    (tmp_path / "seen").mkdir()
    for name, target in {"folder": "real", "b.png": "real/a.png", "broken": "gone"}.items():
        (tmp_path / "seen" / name).symlink_to(tmp_path / target)
    seen = Location.of(tmp_path / "seen")
    assert [(file.name, file.size) for file in seen.files()] == [("b.png", 3), ("folder/a.png", 3)]
    assert (seen / "b.png").is_file()
    (seen / "folder").delete()
    assert (tmp_path / "real/a.png").exists()


def test_a_profile_a_role_and_a_private_authority_are_used(tmp_path, monkeypatch):
    certificate, key = serving.make_ssl_devcert(str(tmp_path / "tls"), host="localhost")
    moto, tokens = DomainDispatcherApplication(create_backend_app), []

    def application(request, respond):
        tokens.append(request.get("HTTP_X_AMZ_SECURITY_TOKEN"))
        return moto(request, respond)

    server = serving.make_server("127.0.0.1", 0, application, True, ssl_context=(certificate, key))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (tmp_path / "config").write_text(
        "[profile me]\naws_access_key_id = me\naws_secret_access_key = mine\n"
        "[profile team]\nsource_profile = me\nrole_arn = arn:aws:iam::123456789012:role/team\n"
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "team")
    try:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://localhost:{server.port}/")
        with pytest.raises(UserError, match=r"not trusted.*AWS_CA_BUNDLE"):
            Location.of("s3://haze/secure").write(b"1")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://localhost:{server.port}")  # A new client.
        monkeypatch.setenv("AWS_CA_BUNDLE", certificate)
        Location.of("s3://haze/secure").write(b"1")
    finally:
        server.shutdown()
    assert [bool(token) for token in tokens] == [False, True]  # The role is assumed, then used.


def test_a_missing_bucket_is_named():
    with pytest.raises(UserError, match=r"s3://absent/pairs.*bucket does not exist"):
        Location.of("s3://absent/pairs").files()


def test_refused_credentials_are_named(s3, monkeypatch):
    monkeypatch.setattr(moto_settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)
    with pytest.raises(UserError, match="credentials were refused"):
        (s3 / "pairs").files()


def test_a_silent_server_is_named(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(UserError, match="did not answer"):
            Location.of("s3://haze/pairs").files()


@pytest.mark.parametrize("uri", ["s3://key:hunter2@bucket/x", "s3://key:hun/ter2@bucket/x"])
def test_credentials_in_a_uri_are_refused_without_being_repeated(uri):
    with pytest.raises(UserError, match="environment") as caught:
        Location.of(uri)
    assert "hun" not in str(caught.value)


def test_tasks_that_wait_for_a_store_lend_their_core_and_end_when_one_fails(s3):
    (file := s3 / "waited-for").write(b"x")
    all_waiting, working, counts = threading.Barrier(4), set(), []

    def work(task):
        with waiting():
            if task < 4:
                all_waiting.wait(10)
        working.add(task)
        time.sleep(0.05)
        counts.append(len(working))
        working.remove(task)
        raise UserError(file.read().decode())

    with pytest.raises(UserError, match="x"):
        list(_on_threads(work, range(100), 1, 4))
    assert set(counts) == {1}
    assert len(counts) < 20
