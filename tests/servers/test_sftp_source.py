# ruff: noqa: F811

import threading
import time
from uuid import uuid4

import pytest
from project_helper import counts, desk  # noqa: F401

import headrace as hr
from servers.harness import run
from servers.recipes import openssh
from servers.remote_cases import LONG_AGO, Disk, TreeCases, configure, follow_page, one_line


@pytest.fixture(scope="module")
def server():
    with openssh.serve() as running:
        yield running


class Folder(Disk):
    def url(self, port=None):
        return f"sftp://{self.server.user}@127.0.0.1:{port or self.server.port}{self.folder}"

    def settings(self, port=None):
        login = {"key_file": str(self.server.key_file), "host_key": self.server.host_key}
        return {"type": "sftp", "url": self.url(port), **login}


@pytest.fixture
def remote(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    (tmp_path / "home" / ".ssh").mkdir(parents=True)
    return Folder(server, uuid4().hex)


class TestSftp(TreeCases):
    awkward_ids = (*TreeCases.awkward_ids, "line\nbreak", " a ", "back\\slash", "*", "caf\udce9")
    without_access = {}


@pytest.mark.parametrize("tick", [1, 2])
def test_an_edit_within_the_tick_is_found_though_the_servers_clock_is_behind(desk, remote, tick):
    """A tick lasts from when it is first seen, whatever our own clock says. FAT's are even."""
    configure(desk, remote.settings())
    second = int(time.time()) // 2 * 2 - 3600 + tick
    remote.write("a.txt", "one", second)
    edit = threading.Timer(tick - 0.1, remote.write, ["a.txt", "two", second])
    edit.start()
    desk.sync()
    edit.join()
    desk.sync()
    assert desk.texts() == {"a.txt": "two"}


def test_a_folder_that_becomes_a_link_after_the_listing_is_not_followed(remote, tmp_path):
    remote.write("sub/a.txt", "inside", LONG_AGO)
    source = hr.Job("job", remote.settings()).source
    source.open(hr.Context("job", tmp_path))
    [ref] = source.scan(None)
    moved = (remote.folder / "sub").rename(remote.folder.with_suffix(".moved"))
    (remote.folder / "sub").symlink_to(moved)
    with pytest.raises(hr.Gone):
        source.fetch(ref)
    source.close()


def test_an_unreadable_file_is_closed(desk, remote):
    file = remote.write("a.txt", "text", LONG_AGO)
    configure(desk, remote.settings(), 'access = "public"')
    desk.sync()
    file.chmod(0o600)
    assert counts(desk.sync(status=1)) == {"failed": 1}
    assert desk.sql("SELECT access FROM documents") == [("[]",)]


def test_the_host_key_is_checked(desk, remote, server):
    settings = remote.settings()
    home = desk.path.parent / "home" / ".ssh"
    (home / "config").write_text("StrictHostKeyChecking no\nUserKnownHostsFile none\n")
    own, other = ((server.data / f"{name}.pub").read_text() for name in ("host", "client"))
    host = f"[127.0.0.1]:{server.port}"
    for wrong in "SHA256:" + "A" * 43, other.strip():
        configure(desk, settings | {"host_key": wrong})
        assert f'set host_key = "{server.host_key}"' in one_line(desk)
    configure(desk, settings | {"host_key": own.strip()})
    desk.sync()
    del settings["host_key"]
    configure(desk, settings)
    assert server.host_key in one_line(desk)
    (home / "known_hosts").write_text(f"{host} {other}")
    assert server.host_key in one_line(desk)
    (home / "known_hosts").write_text(f"@revoked {host} {own}{host} {own}")
    assert "revoked" in one_line(desk)
    (home / "known_hosts").write_text(f"{host} {own}")
    run("ssh-keygen", "-H", "-f", home / "known_hosts")
    desk.sync()


def test_wrong_credentials_give_one_line(desk, remote, server):
    settings = remote.settings()
    configure(desk, settings | {"key_file": str(server.data / "host")})
    assert "refused the login" in one_line(desk)
    configure(desk, settings | {"key_file": "missing"})
    assert "cannot read the key_file" in one_line(desk)
    del settings["key_file"]
    configure(desk, settings | {"password": "not-the-password"})
    assert "refused the login" in one_line(desk)


def test_a_key_with_a_passphrase(desk, remote, server):
    key = desk.write("key", server.key_file.read_text())
    key.chmod(0o600)
    run("ssh-keygen", "-p", "-N", "open sesame", "-f", key)
    configure(desk, remote.settings() | {"key_file": "key", "passphrase": "open barley"})
    assert "passphrase" in one_line(desk)
    configure(desk, remote.settings() | {"key_file": "key", "passphrase": "open sesame"})
    desk.sync()


def test_a_url_is_enough(desk, remote, server):
    home = desk.path.parent / "home" / ".ssh"
    (home / "id_ed25519").write_text(server.key_file.read_text())
    (home / "known_hosts").write_text(f"* {(server.data / 'host.pub').read_text()}")
    remote.write("a.txt", "heron", LONG_AGO)
    url = f"sftp://{server.user}@127.0.0.1:{server.port}/~/{remote.folder.name}"
    assert desk.sync(url)["job"] == remote.folder.name
    remote.write("b.txt", "heron", LONG_AGO)
    desk.sync()
    assert desk.found("heron") == ["a.txt", "b.txt"]


def test_the_pages_example(desk, remote, server):
    remote.write("a.txt", "heron", LONG_AGO)
    desk.write("indexer_key", server.key_file.read_text())
    follow_page(desk, "sftp", {'sftp://[^"]+': remote.url(), r"SHA256:\w+": server.host_key})
    desk.run("check")
    desk.sync()
    assert desk.found("heron", "--as", "ann") == ["a.txt"]
