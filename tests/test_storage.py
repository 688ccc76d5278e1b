import socket

import pytest
from moto import settings as moto_settings

from raydehaze.errors import UserError
from raydehaze.storage.location import Location


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path, s3):
    return Location.of(tmp_path) if request.param == "local" else s3 / tmp_path.name


def test_files_round_trip_under_awkward_names(folder):
    name = "# O-HAZY 2018/café +100%?.gz"
    assert folder.files() == []
    (folder / name).write(b"12345")
    assert [(file.name, file.size) for file in folder.files()] == [(name, 5)]
    assert (folder / name).read() == b"12345"
    (folder / "# O-HAZY 2018").delete()
    assert folder.files() == []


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
