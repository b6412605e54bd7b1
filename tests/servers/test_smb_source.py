# ruff: noqa: F811

import shutil
from uuid import uuid4

import pytest
import smbclient
from project_helper import counts, desk  # noqa: F401
from smbprotocol.open import SMB2SetInfoRequest
from windows_helper import (
    ALLOW,
    DENY,
    EVERYBODY,
    FULL,
    GENERIC_READ,
    INHERIT_ONLY,
    READ,
    WRITE,
    descriptor,
)

from headrace.sources.smb import Smb
from servers.harness import run
from servers.recipes import samba
from servers.remote_cases import (
    LONG_AGO,
    Disk,
    TreeCases,
    configure,
    follow_page,
    one_line,
    state_holds,
)

ANN, BOB, EVE, STAFF = (f"S-1-5-21-1-2-3-{n}" for n in (1001, 1002, 1003, 2000))
OWNER_RIGHTS = "S-1-3-4"
PEOPLE = {"ann": [ANN, STAFF], "bob": [BOB, STAFF], "eve": [EVE, "gid:4321"]}


@pytest.fixture(scope="module")
def server():
    with samba.serve() as running:
        listed = run("pdbedit", "-s", running.config, "-v", running.user)
        running.sid = listed.partition("User SID:")[2].split()[0]
        yield running


class Folder(Disk):
    share = "docs"

    def url(self, port=None):
        return f"smb://127.0.0.1:{port or self.server.port}/{self.share}/{self.folder.name}"

    def settings(self, port=None):
        login = {"user": self.server.user, "password": self.server.password}
        return {"type": "smb", "url": self.url(port), "share_permissions": False, **login}

    def permit(self, id, entries, *, reader=FULL):
        """Set a DACL as Windows would. It begins with the rights of the account that syncs."""
        server, path = self.server, self.folder / id
        shutil.chown(path, server.user)
        if entries is not None:
            entries = [(ALLOW, reader, server.sid), *entries]
        login = {"username": server.user, "password": server.password, "port": server.port}
        name = rf"\\127.0.0.1\docs\{self.folder.name}\{id}".replace("/", "\\")
        kind = "dir" if path.is_dir() else "file"
        with smbclient.open_file(
            name, "rb", 0, desired_access=0x60000, share_access="rwd", file_type=kind, **login
        ) as file:
            request, tree = SMB2SetInfoRequest(), file.fd.tree_connect
            request["info_type"], request["additional_information"] = 3, 4
            request["file_id"], request["buffer"] = file.fd.file_id, descriptor(entries)
            link = file.fd.connection
            link.receive(link.send(request, tree.session.session_id, tree.tree_connect_id))
        smbclient.reset_connection_cache()


@pytest.fixture
def remote(server):
    return Folder(server, uuid4().hex)


class TestSmb(TreeCases):
    awkward_ids = ("x/n.txt", "y/n.txt", "it's 100% #&.txt", " a b", "[a] {b};c.txt", "日本🐟.txt")
    without_access = {"permissions": False}


AS_ROOT = {"user": "root", "share_permissions": True}
"""This Samba shows a share's own permissions to nobody else."""


def with_people(desk, settings):
    lines = ["[authorities.corp]", 'type = "file"', 'path = "people.toml"']
    desk.write("people.toml", "[users]\n" + "\n".join(f"{n} = {s}" for n, s in PEOPLE.items()))
    index = '[outputs.index]\ntype = "index"'
    configure(desk, settings | {"authority": "corp"}, *lines, index, outputs='["index"]')


def readers(desk):
    """By file, who finds it."""
    found = {name: desk.found("heron", "--limit", 99, "--as", name) for name in (*PEOPLE, "zed")}
    ids = desk.found("heron", "--limit", 99)
    return {id: " ".join(name for name in found if id in found[name]) for id in ids}


def test_ntfs_permissions_decide_who_finds_a_file(desk, remote):
    cases = {
        "denied-member": ([(DENY, READ, BOB), (ALLOW, READ, STAFF)], "ann"),
        "allowed-first": (
            [(ALLOW, READ, BOB), (DENY, READ, STAFF), (ALLOW, READ, EVERYBODY)],
            "bob eve",
        ),
        "write-only": ([(ALLOW, WRITE, EVE), (ALLOW, READ, ANN)], "ann"),
        "denied-writing": ([(DENY, 0x2, ANN), (ALLOW, FULL, STAFF)], "ann bob"),
        "generic": ([(ALLOW, GENERIC_READ, EVE)], "eve"),
        "empty": ([], ""),
        "null": (None, "ann bob eve"),
    }
    for name, (entries, _) in cases.items():
        remote.write(name, "heron", LONG_AGO)
        remote.permit(name, entries)
    with_people(desk, remote.settings())
    desk.sync()
    assert readers(desk) == {name: who for name, (_, who) in cases.items()}


def test_a_change_of_permissions_moves_no_time_and_costs_no_fetch(desk, remote):
    file = remote.write("a.txt", "heron", LONG_AGO)
    remote.permit("a.txt", [(ALLOW, READ, STAFF)])
    with_people(desk, remote.settings())
    desk.sync()
    assert readers(desk) == {"a.txt": "ann bob"}
    remote.permit("a.txt", [(DENY, READ, BOB), (ALLOW, READ, EVERYBODY)])
    assert file.stat().st_mtime == LONG_AGO
    assert desk.sync()["fetched"] == 0
    assert readers(desk) == {"a.txt": "ann eve"}


def test_a_file_replaced_after_the_listing_has_its_own_readers(desk, remote, monkeypatch):
    file = remote.write("a.txt", "heron for all", LONG_AGO)
    remote.permit("a.txt", [(ALLOW, READ, STAFF)])
    secret = remote.write(".next", "heron for one alone", LONG_AGO)
    remote.permit(".next", [(ALLOW, READ, ANN)])
    fetch = Smb.fetch
    monkeypatch.setattr(Smb, "fetch", lambda *given: secret.replace(file) and fetch(*given))
    with_people(desk, remote.settings())
    desk.sync()
    assert desk.found("alone") == ["a.txt"]
    assert readers(desk) == {"a.txt": "ann"}


def test_a_folder_must_let_people_through(desk, remote):
    remote.write("team/deep/a.txt", "heron", LONG_AGO)
    remote.permit("team", [(ALLOW, FULL, ANN), (ALLOW, FULL, BOB, INHERIT_ONLY)])
    with_people(desk, remote.settings())
    desk.sync()
    assert readers(desk) == {"team/deep/a.txt": "ann"}
    with_people(desk, remote.settings() | {"folder_permissions": False})
    assert desk.sync()["fetched"] == 0
    assert readers(desk) == {"team/deep/a.txt": "ann bob eve"}


def test_the_shares_own_permissions_hold_too(desk, remote, server):
    def share(entries):
        run("sharesec", "-s", server.config, "docs", "--replace", entries)

    remote.write("a.txt", "heron", LONG_AGO)
    remote.permit("a.txt", [(ALLOW, READ, STAFF)])
    with_people(desk, remote.settings() | AS_ROOT)
    try:
        share(f"{BOB}:DENIED/0/FULL,{EVERYBODY}:ALLOWED/0/READ")
        desk.sync()
        assert readers(desk) == {"a.txt": "ann"}
        share(f"{ANN}:ALLOWED/0/FULL")
        with_people(desk, remote.settings())
        assert "may not use the share" in one_line(desk)
        assert readers(desk) == {"a.txt": ""}
    finally:
        share(f"{EVERYBODY}:ALLOWED/0/FULL")
    desk.sync()
    assert readers(desk) == {"a.txt": "ann bob"}


def test_share_permissions_that_cannot_be_read_let_nobody_in(desk, remote, server):
    remote.write("a.txt", "heron", LONG_AGO)
    with_people(desk, remote.settings() | AS_ROOT)
    desk.sync()
    with_people(desk, remote.settings() | {"share_permissions": True})
    try:
        run(
            "sharesec", "-s", server.config, "IPC$", "--force", "--replace", f"{ANN}:ALLOWED/0/FULL"
        )
        assert "share_permissions = false" in one_line(desk)
        assert readers(desk) == {"a.txt": ""}
        with_people(desk, remote.settings())
        desk.sync()
        assert readers(desk) == {"a.txt": "ann bob eve"}
    finally:
        run("sharesec", "-s", server.config, "IPC$", "--force", "--delete")


def test_a_file_whose_permissions_cannot_be_read_is_closed(desk, remote):
    for name in "a.txt", "b.txt":
        remote.write(name, "heron", LONG_AGO)
    with_people(desk, remote.settings())
    desk.sync()
    remote.permit("a.txt", [(ALLOW, READ, STAFF), (ALLOW, 0x81, OWNER_RIGHTS)], reader=0x81)
    assert "permissions of 'a.txt'" in one_line(desk)
    assert readers(desk) == {"a.txt": "", "b.txt": "ann bob eve"}


def test_posix_modes_hold_on_a_share_without_windows_permissions(desk, remote):
    remote.share = "plain"
    shutil.chown(group := remote.write("not-the-group.txt", "heron", LONG_AGO), group=4321)
    group.chmod(0o604)
    remote.write("closed/open.txt", "heron", LONG_AGO)
    shutil.chown(remote.folder / "closed", remote.server.user, 4321)
    (remote.folder / "closed").chmod(0o750)
    with_people(desk, remote.settings())
    desk.sync()
    assert readers(desk) == {"not-the-group.txt": "ann bob", "closed/open.txt": "eve"}


def test_a_replacement_of_the_same_size_and_date_is_found(desk, remote):
    file = remote.write("a.txt", "one", LONG_AGO)
    configure(desk, remote.settings())
    desk.sync()
    remote.write("b.txt", "two", LONG_AGO).replace(file)
    assert counts(desk.sync()) == {"updated": 1}


def test_wrong_credentials_give_one_line(desk, remote):
    configure(desk, remote.settings() | {"password": "not-the-password"})
    assert "refused the login (logon failure)" in one_line(desk)
    configure(desk, {"type": "smb", "url": remote.url()})
    assert "refused the login" in one_line(desk)
    remote.share = "missing"
    configure(desk, remote.settings())
    assert "has no share 'missing'" in one_line(desk)


def test_a_url_is_enough_and_its_password_is_not_remembered(desk, remote, server, monkeypatch):
    remote.write("a.txt", "heron", LONG_AGO)
    url = remote.url().replace("//", f"//{server.user}:{server.password}@")
    done = desk.run("sync", url, "--state", "state")
    assert "not remembered" in done.err and server.password not in done.err + done.out
    assert not state_holds(desk / "state", server.password)
    assert "refused the login" in one_line(desk, "--state", "state")
    monkeypatch.setenv("SMB_PASSWORD", server.password)
    assert counts(desk.sync("--state", "state")) == {"unchanged": 1}


def test_the_pages_example(desk, remote, server, monkeypatch):
    monkeypatch.setenv("SHARE_PASSWORD", server.password)
    remote.write("a.txt", "heron", LONG_AGO)
    remote.permit("a.txt", [(DENY, READ, BOB), (ALLOW, READ, STAFF)])
    follow_page(desk, "smb", {'smb://[^"]+': remote.url(), "indexer": "root"})
    desk.run("check")
    desk.sync()
    assert readers(desk) == {"a.txt": "ann"}
    assert f"deny corp:{BOB}" in desk.run("explain", "a.txt", "--as", "bob").out
