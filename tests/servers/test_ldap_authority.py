"""The `ldap` authority against OpenLDAP."""

# ruff: noqa: F811

import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ldap3 import MODIFY_ADD, MODIFY_DELETE
from project_helper import counts, desk  # noqa: F401

from headrace.authorities.ldap import Ldap
from headrace.model import ConfigError, Retry, Unavailable
from servers import harness
from servers.recipes import slapd
from servers.recipes.slapd import BASE, PASSWORD, READER
from servers.relay import Relay

PAGE = Path(__file__).parents[2] / "docs/authorities.md"
PEOPLE, GROUPS = f"ou=people,{BASE}", f"ou=groups,{BASE}"


@pytest.fixture(scope="module")
def server():
    with slapd.serve() as server, server.admin() as admin:
        for unit in (PEOPLE, GROUPS):
            admin.add(unit, "organizationalUnit")
        add_group(admin, "Staff", add_person(admin, "ann"), add_person(admin, "bob"))
        yield server


@pytest.fixture
def admin(server):
    with server.admin() as connection:
        yield connection


def add_person(admin, uid, *classes, cn=None, **attributes):
    dn = f"cn={cn or uid},{PEOPLE}"
    admin.add(dn, ["inetOrgPerson", *classes], {"uid": uid, "sn": "Person", **attributes})
    return dn


def add_group(admin, cn, *members):
    admin.add(dn := f"cn={cn},{GROUPS}", "groupOfNames", {"member": list(members)})
    return dn


def ldap(server, url=None, **settings):
    usual = {"user": READER, "password": PASSWORD, "ca": server.ca}
    return Ldap(url or f"ldap://127.0.0.1:{server.port}", **usual | settings)


def groups(principals):
    return {p[6:] for p in principals if p.startswith("group:") and "=" not in p}


@pytest.mark.parametrize("name", ["ann", "ANN", " ann "])
def test_a_person_is_spelled_as_the_directory_does(server, name):
    expected = ["ann", "group:Staff", f"group:cn=staff,{GROUPS}", "group:staff"]
    assert ldap(server).principals(name) == expected


@pytest.mark.parametrize(
    "name",
    ["zed", "", " ", "*", "a*", "ann)(uid=*", "\\61nn", "ann\0", "\udce9", "a" * 10**6],
    ids=lambda name: ascii(name[:12]),
)
def test_strangers_and_filter_syntax_match_nobody(server, name):
    assert ldap(server).principals(name) is None


def test_awkward_names_are_text(server, admin):
    name = "zoë (*\\) {user}=&"
    add_group(admin, "R&D (ü)", add_person(admin, name, cn="Ray\\, Zoë (*)"))
    found = ldap(server).principals(name)
    assert name in found
    assert groups(found) == {"R&D (ü)", "r&d (ü)"}


@pytest.mark.parametrize("name", ["group:staff", "S-1-5-21-1-2-3-512"])
def test_a_login_name_cannot_pose_as_a_group(server, admin, name):
    add_person(admin, name)
    assert ldap(server).principals(name) == []


def test_a_groups_name_cannot_pose_as_anothers_distinguished_name(server, admin):
    name = f"cn=staff,{GROUPS}"
    add_group(admin, name.replace(",", "\\,").replace("=", "\\="), add_person(admin, "mal"))
    found = ldap(server).principals("mal")
    assert (len(found), f"group:{name}" in found) == (2, False)


def test_nested_groups_with_a_cycle(server, admin):
    inner = add_group(admin, "inner", add_person(admin, "cy"))
    middle = f"cn=middle,{GROUPS}"
    admin.add(middle, "groupOfUniqueNames", {"uniqueMember": inner})
    outer = add_group(admin, "outer", middle, add_person(admin, "di"))
    admin.modify(inner, {"member": [(MODIFY_ADD, [middle, inner])]})
    add_group(admin, "top", outer)
    assert groups(ldap(server).principals("cy")) == {"inner", "middle", "outer", "top"}
    assert groups(ldap(server).principals("di")) == {"outer", "top"}


def posix(number, primary):
    return {"uidNumber": number, "gidNumber": primary, "homeDirectory": "/"}


def test_primary_and_posix_groups(server, admin):
    add_person(admin, "eve", "posixAccount", **posix(1001, 2001))
    add_person(admin, "colleague", "posixAccount", **posix(1002, 2001))
    admin.add(primary := f"cn=first,{GROUPS}", "posixGroup", {"gidNumber": 2001})
    admin.add(f"cn=second,{GROUPS}", "posixGroup", {"gidNumber": 2002, "memberUid": "eve"})
    admin.add(f"cn=third,{GROUPS}", "posixGroup", {"gidNumber": 2003, "memberUid": "colleague"})
    add_group(admin, "above", primary)
    found = ldap(server).principals("eve")
    assert groups(found) == {"first", "second", "above"}
    assert [p for p in found if "id:" in p] == ["gid:2001", "gid:2002", "uid:1001"]


@pytest.mark.parametrize(
    ("attribute", "value", "known"),
    [
        ("pwdAccountLockedTime", "000001010000Z", False),
        ("pwdAccountLockedTime", "20200101000000Z", True),
        ("pwdEndTime", "20200101000000Z", False),
        ("pwdEndTime", "29990101000000Z", True),
        ("shadowExpire", "1", False),
        ("shadowExpire", "-1", True),
        ("shadowExpire", "99999", True),
    ],
)
def test_disabled_accounts_are_strangers(server, admin, attribute, value, known):
    add_person(admin, name := f"{attribute}{value}", "shadowAccount", **{attribute: value})
    assert (ldap(server).principals(name) is not None) == known


def test_more_groups_than_a_page_come_whole_or_not_at_all(server, admin):
    person = add_person(admin, "busy")
    for number in range(620):
        last = add_group(admin, f"g{number}", person)
    add_group(admin, "beyond", last)
    assert len(groups(ldap(server).principals("busy"))) == 621
    with pytest.raises(Unavailable, match=r"sizeLimitExceeded.*raise the server's limit"):
        ldap(server, user=None, password=None).principals("busy")


def test_an_ambiguous_name_is_refused(server, admin):
    add_person(admin, "twin", cn="one", mail="one@example.test")
    add_person(admin, "twin", cn="two")
    with pytest.raises(Unavailable, match=r"'twin' names both .* narrow base or user_filter"):
        ldap(server).principals("twin")


def test_settings_for_another_layout(server, admin):
    add_group(
        admin, "mailed", add_person(admin, "fay", mail="fay@example.test", employeeNumber="7")
    )
    settings = {"user_filter": "(mail={user})", "name_attribute": "employeeNumber"}
    authority = ldap(server, base=PEOPLE, group_base=GROUPS, **settings)
    assert authority.principals("fay") is None
    assert {"7", "group:mailed"} < set(authority.principals("fay@example.test"))
    with pytest.raises(Unavailable, match=r"noSuchObject.*correct base"):
        ldap(server, f"ldap://127.0.0.1:{server.port}/ou=none,{BASE}").principals("ann")


def test_referrals_are_not_followed(server, admin):
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        unit, manage = f"ou=partners,{BASE}", [("2.16.840.1.113730.3.4.2", True, None)]
        link = {"ref": f"ldap://127.0.0.1:{elsewhere.getsockname()[1]}/{unit}", "ou": "partners"}
        admin.add(unit, ["referral", "extensibleObject"], link, controls=manage)
        try:
            with pytest.raises(Unavailable, match="referrals are not followed"):
                ldap(server, base=unit).principals("ann")
            with pytest.raises(Unavailable, match=r"another server.*set base and group_base"):
                ldap(server).principals("ann")
            assert "group:staff" in ldap(server, base=PEOPLE, group_base=GROUPS).principals("ann")
        finally:
            admin.delete(unit, controls=manage)
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()


@pytest.mark.parametrize("scheme", ["ldap", "ldaps"])
def test_tls_is_verified(server, scheme):
    port = server.port if scheme == "ldap" else server.tls_port
    assert "ann" in ldap(server, f"{scheme}://127.0.0.1:{port}").principals("ann")
    with pytest.raises(Unavailable, match="not trusted; set ca"):
        ldap(server, f"{scheme}://127.0.0.1:{port}", ca=None).principals("ann")
    with pytest.raises(Unavailable, match="for another name"):
        ldap(server, f"{scheme}://localhost:{port}").principals("ann")
    with pytest.raises(Unavailable, match="ca: cannot use"):
        ldap(server, f"{scheme}://127.0.0.1:{port}", ca=server.data / "none").principals("ann")


def test_the_password_waits_for_tls():
    with slapd.serve(tls=False) as plain, Relay(plain.port) as relay:
        with pytest.raises(Unavailable, match=r"offers no STARTTLS.*starttls = false"):
            ldap(plain, f"ldap://127.0.0.1:{relay.port}").principals("ann")
        assert relay.sent < len(READER + PASSWORD)
        assert ldap(plain, starttls=False).principals("ann") is None


def test_a_wrong_password(server):
    with pytest.raises(Unavailable, match=r"refused the login.*correct user and password"):
        ldap(server, password="another one").principals("ann")


def test_a_connection_cut_anywhere_gives_no_answer(server):
    with Relay(server.port) as relay:
        authority = ldap(server, f"ldap://127.0.0.1:{relay.port}", starttls=False)
        authority.principals("ann")
        for cut in range(0, relay.received, 15):
            relay.received, relay.cut_after = 0, cut
            with pytest.raises(Retry, match="no answer from"):
                authority.principals("ann")


@pytest.mark.parametrize("scheme", ["ldap", "ldaps"])
def test_a_silent_server_times_out(server, scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        started = time.monotonic()
        with pytest.raises(Retry, match="timed out"):
            ldap(server, f"{scheme}://127.0.0.1:{silent.getsockname()[1]}", timeout=0.5).principals(
                "a"
            )
        assert time.monotonic() - started < 9


def test_it_outlasts_an_outage_and_serves_threads(server):
    authority = ldap(server)
    with server.stopped(signal.SIGTERM), pytest.raises(Retry, match="no answer from"):
        authority.principals("ann")
    names = ["ann", "bob"] * 8
    with ThreadPoolExecutor(8) as pool:
        assert [found[0] for found in pool.map(authority.principals, names)] == names


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "dc.example.test"}, "such as"),
        ({"url": "ldap://ann:secret@127.0.0.1"}, "use user and password"),
        ({"user": READER, "password": ""}, "give both"),
        ({"user_filter": "(uid=ann)"}, "holds {user}"),
        ({"user_filter": "uid={user}"}, "holds {user}"),
        ({"user_filter": "(&(uid={user})"}, "holds {user}"),
        ({"timeout": 0}, "more than 0"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(ConfigError, match=message):
        Ldap(**{"url": f"ldap://127.0.0.1:{harness.free_port()}"} | settings)


@pytest.fixture
def handbook(server, desk, monkeypatch):
    """The page's example, synced."""
    [example] = [
        code
        for code in re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)
        if "ldap.example.com" in code
    ]
    example = example.replace("ldap.example.com", f"127.0.0.1:{server.port}")
    desk.write("headrace.toml", example.replace("dc=com", "dc=test"))
    desk.write("company-ca.pem", server.ca.read_text())
    desk.write("docs/pay.txt", "salaries")
    monkeypatch.setenv("LDAP_PASSWORD", PASSWORD)
    desk.run("check")
    desk.run("sync")


def search_as(desk, user):
    """In a new process, which has no cached answer."""
    outcome = desk.spawn("search", "salaries", "--json", "--as", user)
    return [hit["id"] for hit in outcome.lines], outcome.err


def test_a_member_who_leaves_loses_access_with_no_record_rewritten(admin, desk, handbook):
    team = add_group(admin, "payroll", gil := add_person(admin, "gil"), add_person(admin, "hal"))
    add_group(admin, "hr", team)
    assert [search_as(desk, user)[0] for user in ("gil", "hal", "ann")] == [["pay.txt"]] * 2 + [[]]
    index = {file: file.read_bytes() for file in desk.path.glob(".headrace/index/**/*.*")}

    admin.modify(team, {"member": [(MODIFY_DELETE, [gil])]})
    assert [search_as(desk, user)[0] for user in ("gil", "hal")] == [[], ["pay.txt"]]
    assert index and all(file.read_bytes() == before for file, before in index.items())
    report = desk.sync()
    assert counts(report) == {"unchanged": 1}
    assert "does not know 'zed'" in search_as(desk, "zed")[1]


def test_a_directory_that_is_down_grants_nothing_and_says_so(server, desk, handbook):
    config = desk / "headrace.toml"
    config.write_text(config.read_text().replace("group:hr", "group:staff"))
    desk.run("sync")
    assert search_as(desk, "ann")[0] == ["pay.txt"]
    with server.stopped():
        found, warning = search_as(desk, "ann")
        assert (found, "could not be asked (no answer from" in warning) == ([], True)
        desk.run("check", status=1)
        desk.run("sync")
    assert search_as(desk, "ann")[0] == ["pay.txt"]
