"""Wrong settings and URLs, which are refused before any server is asked."""

import os
import socket
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace.sources.remote.address import address


@pytest.fixture(autouse=True)
def endpoint(monkeypatch):
    """A port of ours that refuses every connection, in place of each cloud."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_")) and name != "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        for name in "AWS_ENDPOINT_URL", "AZURE_STORAGE_ENDPOINT", "STORAGE_EMULATOR_HOST":
            monkeypatch.setenv(name, url)
        yield url


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("s3://docs", "AWS_ACCESS_KEY_ID"),
        ("gs://docs", "GOOGLE_APPLICATION_CREDENTIALS"),
        ("az://docs", "AZURE_STORAGE_KEY"),
    ],
)
def test_missing_credentials_give_one_line_at_once(desk, monkeypatch, url, variable):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT", "account")
    monkeypatch.setattr("opendal.AsyncOperator", None)  # the library must not begin to search
    monkeypatch.setattr("headrace.sources.buckets.client.AsyncOperator", None)
    [problem] = desk.sync(url, status=1)["problems"]
    assert problem.startswith("no credentials") and variable in problem


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"type": "s3", "url": "docs"}, "s3://bucket/folder"),
        ({"type": "s3", "url": "s3://docs/a//b"}, "s3://bucket/folder"),
        ({"type": "s3", "url": "s3://docs", "endpoint": "localhost:9000"}, "https://host:port"),
        ({"type": "s3", "url": "gs://docs", "region": "eu"}, "no setting 'region'"),
        ({"type": "s3", "url": "s3://docs", "timeout": 0}, "more than 0"),
        ({"type": "sftp", "url": "host:/docs"}, "sftp://user@host/path"),
        ({"type": "sftp", "url": "sftp://host:port/docs"}, "sftp://user@host/path"),
        ({"type": "smb", "url": "smb://host"}, "needs a share"),
        ({"type": "smb", "url": "smb://host/share/../other"}, "smb://host/share/folder"),
    ],
)
def test_wrong_settings(source, words):
    with pytest.raises(hr.ConfigError, match=words):
        hr.Job("docs", source)


def test_a_share_may_be_spelled_as_windows_does():
    source = hr.Job("docs", {"type": "smb", "url": r"\\Files\team\100% done"}).source
    assert source.url == "smb://files/team/100%25%20done/"


def test_another_login_redoes_no_work():
    one, other = (
        hr.Job("docs", {"type": "smb", "url": url}).source.fingerprint()
        for url in ("smb://ann:first-password@host/team", "smb://bob@host/team/")
    )
    assert one == other


@pytest.mark.parametrize(
    "url",
    [
        "https://127.0.0.1:1/?token=hunter2hunter2",
        "s3://key:hunter2hunter2@docs",
        "smb://ann:hunter2/hunter2@127.0.0.1:1/team",
        "ftp://ann:hunter2hunter2@127.0.0.1:1",
    ],
)
def test_a_url_that_would_leave_a_secret_behind_is_refused(desk, url):
    done = desk.run("sync", url, status=2)
    assert "hunter2" not in done.err and len(done.err.splitlines()) == 1
    assert "nothing to sync" in desk.run("sync", status=2).err


def test_a_url_that_gave_nothing_is_not_remembered(desk):
    assert "storage account" in desk.sync("az://docs", status=1)["problems"][0]
    assert "nothing to sync" in desk.run("sync", status=2).err


def test_a_buckets_server_is_remembered_with_it(desk, endpoint, monkeypatch):
    hr.Project().job("s3://docs/a at b").sync()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{endpoint}/elsewhere")
    assert hr.Project().job("docs").source.endpoint == endpoint
    assert desk.sync("s3://docs/a at b", status=1)["job"] == "docs-2"


names = st.text(st.characters(codec="utf-8", exclude_characters="/\0"), min_size=1)


@settings(derandomize=True, deadline=None)
@given(names, st.lists(names.filter(lambda name: name not in (".", "..")), max_size=3))
def test_addresses_keep_their_parts(user, path):
    url = f"smb://{quote(user)}@[::1]:445/{quote('/'.join(path))}"
    found = address(url, "smb://host")
    assert (found.user, found.host, found.port, found.names) == (user, "::1", 445, path)


def test_a_remembered_bucket_stays_in_its_cloud_whatever_the_shell_says(tmp_path, monkeypatch):
    project = hr.Project(state=tmp_path)
    remembered = hr.Job("docs", Nothing(), outputs=[hr.SQLite(tmp_path / "out.db")])
    remembered.folder = "s3://docs"
    remembered.sync(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    assert project.job("docs").source.endpoint == "https://s3.amazonaws.com"


class Nothing(hr.Source):
    def scan(self, checkpoint):
        return []
