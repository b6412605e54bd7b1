"""The `ldap` authority against a Samba domain controller."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ldap3 import MODIFY_ADD, MODIFY_REPLACE, Connection, Server, Tls
from ldap3.protocol.formatters.formatters import format_sid
from project_helper import desk  # noqa: F401

from headrace.authorities.ldap import Ldap
from headrace.authorities.ldap.active_directory import sid_text
from headrace.authorities.ldap.connection import connect
from headrace.connections.endpoint import Endpoint
from headrace.model import Unavailable
from servers.recipes import samba_dc
from servers.recipes.samba_dc import ADMIN, BASE, PASSWORD

PAGE = Path(__file__).parents[2] / "docs/authorities.md"
USERS = f"CN=Users,{BASE}"
GLOBAL, LOCAL, DISTRIBUTION = -2147483646, -2147483644, 2


@pytest.fixture(scope="module")
def server():
    with samba_dc.serve() as server:
        with server.admin() as admin:
            add_user(admin, "reader")
        yield server


@pytest.fixture
def admin(server):
    with server.admin() as connection:
        yield connection


@pytest.fixture
def domain(server):
    return Ldap("ldap://127.0.0.1", user="reader@example.test", password=PASSWORD, ca=server.ca)


def add_user(admin, name, **attributes):
    usual = {
        "sAMAccountName": name,
        "userPrincipalName": f"{name}@example.test",
        "unicodePwd": f'"{PASSWORD}"'.encode("utf-16-le"),
        "userAccountControl": 512,
    }
    admin.add(dn := f"CN={name},{USERS}", "user", usual | attributes)
    return dn


def add_group(admin, name, *members, kind=GLOBAL):
    attributes = {"sAMAccountName": name, "groupType": kind, "member": list(members)}
    admin.add(dn := f"CN={name},{USERS}", "group", attributes)
    return dn


def sid(admin, dn):
    admin.search(dn, "(objectClass=*)", "BASE", attributes=["objectSid"])
    return format_sid(admin.response[0]["raw_attributes"]["objectSid"][0])


def sids(principals):
    return {principal for principal in principals if principal.startswith("S-")}


def logon_token(name):
    """The SIDs that the controller itself gives this person's session."""
    server = Server("127.0.0.1", use_ssl=True, tls=Tls(), get_info=None)
    with Connection(server, f"{name}@example.test", PASSWORD, auto_bind=True) as session:
        session.search("", "(objectClass=*)", "BASE", attributes=["tokenGroups"])
        return set(map(format_sid, session.response[0]["raw_attributes"]["tokenGroups"]))


def test_the_sids_are_those_of_a_logon(admin, domain):
    inner = add_group(admin, "Inner", ann := add_user(admin, "Ann"))
    outer = add_group(admin, "Outer", inner)
    admin.modify(inner, {"member": [(MODIFY_ADD, [outer])]})
    add_group(admin, "Local", outer, kind=LOCAL)
    add_group(admin, "Via primary", f"CN=Domain Users,{USERS}", kind=LOCAL)
    add_group(admin, "Via list", add_group(admin, "List", ann, kind=DISTRIBUTION))

    found = domain.principals("ann")
    only_there = {"S-1-5-32-554", "S-1-5-64-10"}  # of the controller, and of how one logged in
    assert sids(found) - {"S-1-5-15"} == logon_token("ann") - only_there - {"S-1-5-15"}
    assert {sid(admin, ann), "S-1-1-0", "S-1-5-11", "Ann", "ann", "ann@example.test"} < set(found)
    names = ("Inner", "Outer", "Local", "Domain Users", "Via primary")
    assert {f"group:{name}" for name in names} < set(found)
    assert not {"group:List", "group:Via list", "group:Ann"} & set(found)
    assert domain.principals("ANN@example.test") == found


def test_another_primary_group(admin, domain):
    group = add_group(admin, "Primary", bob := add_user(admin, "bob"))
    admin.modify(bob, {"primaryGroupID": [(MODIFY_REPLACE, [sid(admin, group).split("-")[-1]])]})
    assert {sid(admin, group), "group:Primary"} < set(domain.principals("bob"))


def test_a_controllers_built_in_groups_open_no_file_server(admin, domain):
    builtin = f"CN=Administrators,CN=Builtin,{BASE}"
    admin.modify(builtin, {"member": [(MODIFY_ADD, [add_user(admin, "cy")])]})
    assert "S-1-5-32-544" not in domain.principals("cy")
    assert "S-1-5-32-544" in domain.principals("Administrator")


@pytest.mark.parametrize(
    ("name", "attributes", "known"),
    [
        ("off", {"userAccountControl": 514}, False),
        ("expired", {"accountExpires": 132_000_000_000_000_000}, False),
        ("expiring", {"accountExpires": 200_000_000_000_000_000}, True),
        ("lasting", {"accountExpires": 0}, True),
    ],
)
def test_disabled_accounts_are_strangers(admin, domain, name, attributes, known):
    add_user(admin, name, **attributes)
    assert (domain.principals(name) is not None) == known


@pytest.mark.parametrize("name", ["DC$", "Domain Admins", "Guest", "*", "nobody"])
def test_only_people_are_known(domain, name):
    assert domain.principals(name) is None


def test_a_controller_that_wants_a_login_says_so(server):
    with pytest.raises(Unavailable, match="user and password"):
        Ldap("ldaps://127.0.0.1", ca=server.ca).principals("reader")


def test_a_controller_that_wants_tls_says_so(server):
    with pytest.raises(Unavailable, match="it wants TLS"):
        Ldap("ldap://127.0.0.1", user=ADMIN, password=PASSWORD, starttls=False).principals("reader")


def test_an_attribute_that_comes_in_ranges_is_read_whole(server, admin):
    """Windows cuts it short unasked, and Samba only when asked."""
    members = [add_user(admin, f"m{number}") for number in range(5)]
    group = add_group(admin, "Ranged", *members)
    endpoint = Endpoint("ldap", "ldaps://127.0.0.1", starttls=False, ca=server.ca, timeout=30)
    with connect(endpoint, ADMIN, PASSWORD) as searcher:
        assert sorted(searcher.read(group, ["member;range=0-1"]).texts("member")) == members


def test_the_pages_example(server, desk, monkeypatch):  # noqa: F811
    example = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)[-1]
    example = example.replace("dc.example.com", "127.0.0.1").replace(".com", ".test")
    desk.write("headrace.toml", example)
    desk.write("docs/pay.txt", "salaries")
    monkeypatch.setenv("LDAP_PASSWORD", PASSWORD)
    monkeypatch.setenv("SSL_CERT_FILE", str(server.ca))
    desk.run("check")
    desk.run("sync")
    assert desk.found("salaries", "--as", "example\\Reader") == ["pay.txt"]
    assert desk.found("salaries", "--as", "other\\reader") == []


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1), st.lists(st.integers(0, 2**32 - 1), max_size=15))
def test_sids_are_spelled_as_another_reader_does(issuer, parts):
    binary = bytes([1, len(parts)]) + issuer.to_bytes(6, "big")
    binary += b"".join(part.to_bytes(4, "little") for part in parts)
    assert sid_text(binary) == format_sid(binary)
    with pytest.raises(Unavailable, match="damaged"):
        sid_text(binary[:-1])
