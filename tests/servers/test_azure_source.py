# ruff: noqa: F811

from base64 import b64encode
from uuid import uuid4

import pytest
from azure.storage.blob import BlobServiceClient, generate_container_sas
from project_helper import counts, desk  # noqa: F401

from headrace.config.plugins import make_source
from headrace.testing import SourceSuite
from servers.recipes import azurite
from servers.remote_cases import configure, one_line


@pytest.fixture(scope="module")
def server():
    with azurite.serve() as running:
        yield running


@pytest.fixture
def container(server):
    keys = {"account_name": azurite.ACCOUNT, "account_key": azurite.KEY}
    return BlobServiceClient(server.endpoint, keys).create_container(uuid4().hex)


@pytest.fixture
def settings(server, container):
    url = f"az://{container.container_name}/docs"
    login = {"account": azurite.ACCOUNT, "account_key": azurite.KEY}
    return {"type": "s3", "url": url, "endpoint": server.endpoint, **login}


class TestAzure(SourceSuite):
    @pytest.fixture
    def make_source(self, settings):
        return lambda: make_source(settings)

    @pytest.fixture
    def write(self, container):
        return lambda id, text: container.upload_blob(f"docs/{id}", text, overwrite=True)

    @pytest.fixture
    def remove(self, container):
        return lambda id: container.delete_blob(f"docs/{id}")


def test_a_shared_access_signature_and_a_large_blob(desk, container, settings):
    container.upload_blob("docs/a.txt", text := "".join(f"word{n} " for n in range(1_000_000)))
    token = generate_container_sas(
        azurite.ACCOUNT, container.container_name, azurite.KEY, permission="rl", expiry="2099-01-01"
    )
    del settings["account_key"]
    configure(desk, settings | {"sas_token": f"?{token}"})
    assert counts(desk.sync()) == {"added": 1}
    assert desk.texts()["a.txt"].split() == text.split()
    assert desk.sync()["fetched"] == 0


def test_names_with_empty_parts_or_a_last_space(desk, container, settings):
    names = ["a//b.txt", "a/b.txt", "a/b.txt "]
    for name in names:
        container.upload_blob(f"docs/{name}", f"<{name}>")
    configure(desk, settings)
    desk.sync()
    assert desk.texts() == {name: f"<{name}>" for name in names}


def test_wrong_credentials_give_one_line(desk, settings):
    configure(desk, settings | {"account_key": b64encode(b"not the key").decode()})
    assert "were refused" in one_line(desk)
    configure(desk, settings | {"url": "az://missing"})
    assert "there is no bucket 'missing'" in one_line(desk)
