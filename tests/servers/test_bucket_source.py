# ruff: noqa: F811

import json
from uuid import uuid4

import pytest
from project_helper import counts, desk  # noqa: F401

from servers.recipes import minio
from servers.remote_cases import RemoteCases, configure, follow_page, one_line, state_holds


@pytest.fixture(scope="module")
def server():
    with minio.serve() as running:
        yield running


class Folder:
    def __init__(self, server):
        self.server, self.bucket = server, uuid4().hex
        self.url = f"s3://{self.bucket}/our docs"
        server.client.create_bucket(Bucket=self.bucket)
        self.put("our docs.txt", "beside the folder")

    def put(self, key, text):
        self.server.client.put_object(Bucket=self.bucket, Key=key, Body=text)

    def write(self, id, text, dated=None):
        self.put(f"our docs/{id}", text)

    def remove(self, id):
        self.server.client.delete_object(Bucket=self.bucket, Key=f"our docs/{id}")

    def settings(self, port=None):
        endpoint = f"http://127.0.0.1:{port or self.server.port}"
        return {"type": "s3", "url": self.url, "endpoint": endpoint, **minio.KEYS}


@pytest.fixture
def remote(server):
    return Folder(server)


class TestS3(RemoteCases):
    awkward_ids = (*RemoteCases.awkward_ids, "tab\t.txt", "line\nbreak", " a+b%20.txt", "<&>\\")
    many = 2400


def test_folder_markers_are_no_documents_and_spaces_are_kept(desk, remote):
    for id, text in ("", ""), ("folder/", ""), ("a.txt", "plain"), ("a.txt ", "spaced"):
        remote.write(id, text)
    remote.put(" lead.txt", "at the root")
    configure(desk, remote.settings() | {"url": f"s3://{remote.bucket}"})
    assert counts(desk.sync()) == {"added": 4}
    assert [desk.texts()[f"our docs/a.txt{end}"] for end in ("", " ")] == ["plain", "spaced"]
    assert desk.sync()["fetched"] == 0


def test_a_misspelt_folder_is_pointed_out(desk, remote):
    configure(desk, remote.settings() | {"url": f"s3://{remote.bucket}/our dcos"})
    assert "no key in the bucket begins with 'our dcos/'" in desk.run("sync").err


def test_a_bucket_may_be_named_as_its_servers_name_begins(desk, remote, server):
    server.client.create_bucket(Bucket="127")
    server.client.put_object(Bucket="127", Key="a.txt", Body="text")
    configure(desk, remote.settings() | {"url": "s3://127"})
    assert counts(desk.sync()) == {"added": 1}


def test_wrong_credentials_give_one_line(desk, remote):
    for name in minio.KEYS:
        configure(desk, remote.settings() | {name: "not-the-right-one"})
        assert "were refused" in one_line(desk)
    configure(desk, remote.settings() | {"url": "s3://missing"})
    assert "there is no bucket 'missing'" in one_line(desk)


def test_what_a_policy_takes_away_is_closed(desk, remote, server):
    def allow(*actions):
        statement = {"Effect": "Allow", "Principal": "*", "Action": actions}
        statement["Resource"] = [f"arn:aws:s3:::{remote.bucket}{keys}" for keys in ("", "/*")]
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        server.client.put_bucket_policy(Bucket=remote.bucket, Policy=policy)

    remote.write("a.txt", "text")
    allow("s3:ListBucket", "s3:GetObject")
    settings = {"type": "s3", "url": remote.url, "endpoint": server.endpoint, "anonymous": True}
    configure(desk, settings, 'access = "public"')
    assert counts(desk.sync()) == {"added": 1}
    allow("s3:GetObject")
    assert "permission denied" in one_line(desk)
    assert desk.sql("SELECT text, access FROM documents") == [("text", "[]")]


def test_a_url_is_enough_and_no_key_is_remembered(desk, remote, server, monkeypatch):
    monkeypatch.setenv("HEADRACE_STATE", "state")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
    for name, value in minio.KEYS.items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    remote.write("a.txt", "heron")
    assert desk.sync(remote.url)["job"] == remote.bucket
    remote.write("b.txt", "heron")
    assert counts(desk.sync()) == {"added": 1, "unchanged": 1}
    assert counts(desk.sync(remote.url + "/")) == {"unchanged": 2}
    assert desk.found("heron") == ["a.txt", "b.txt"]
    assert not any(state_holds(desk / "state", key) for key in minio.KEYS.values())
    desk.run("forget", remote.url, "--purge")
    assert desk.run("sync", status=2)


def test_keys_from_a_profile(desk, remote, server):
    lines = [f"aws_{name} = {value}" for name, value in minio.KEYS.items()]
    desk.write("../home/.aws/credentials", "\n".join(["[default]", *lines]))
    remote.write("a.txt", "text")
    configure(desk, {"type": "s3", "url": remote.url, "endpoint": server.endpoint})
    assert counts(desk.sync()) == {"added": 1}


def test_the_pages_example(desk, remote, server, monkeypatch):
    for name, value in zip(("S3_KEY_ID", "S3_SECRET"), minio.KEYS.values(), strict=True):
        monkeypatch.setenv(name, value)
    for key in "handbook/a.txt", "handbook/drafts/b.txt":
        remote.put(key, "heron")
    follow_page(desk, "s3", {"company-docs": remote.bucket, 'https://[^"]+': server.endpoint})
    desk.run("check")
    desk.sync()
    assert desk.found("heron", "--as", "ann") == ["a.txt"]
