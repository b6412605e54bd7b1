"""Tokens, logins, and what keeps other sites out."""

import ssl
import time
from types import SimpleNamespace

import httpx
import pytest
import trustme
from api_helper import PUSH_JOB, TOKEN

import headrace as hr
from headrace.server.http import logins

ALLOWED = {
    "search": {"/api/search", "/api/access"},
    "push": {"/api/jobs/{job}/records"},
    "metrics": {"/metrics"},
}


@pytest.fixture(autouse=True)
def configured(desk):
    desk.write("headrace.toml", PUSH_JOB)


def test_every_route_needs_a_token_of_its_role(api):
    paths = api.start().get("openapi.json")["paths"]
    del paths["/health"]
    assert set().union(*ALLOWED.values()) < paths.keys()
    for path, methods in paths.items():
        for method in methods:
            address = path.format(job="load")
            assert "needs a token" in api.call(method, address, token=None, status=401)["error"]
            assert "wrong" in api.call(method, address, token="mistyped", status=401)["error"]
            for role, own in ALLOWED.items():
                headers = {"Authorization": f"Bearer {api.token(role)}"}
                status = api.client.request(method, address, headers=headers).status_code
                assert status in ((200, 400) if path in own else (403,)), (role, path)
    api.get("openapi.json", token=None, status=401)


def test_tokens_come_from_the_environment_or_private_files(api, desk, monkeypatch):
    monkeypatch.delenv("HEADRACE_TOKEN")
    monkeypatch.setenv("HEADRACE_SEARCH_TOKEN", "only-for-searching")
    api.start().get("jobs", token=(desk / ".headrace/token").read_text().strip())
    api.get("search", q="tea", token="only-for-searching")
    modes = {file.name: file.stat().st_mode & 0o777 for file in desk.path.glob(".headrace/*token")}
    assert modes == {"token": 0o600, "push-token": 0o600, "metrics-token": 0o600}


def test_two_roles_cannot_share_a_token(api, monkeypatch):
    monkeypatch.setenv("HEADRACE_SEARCH_TOKEN", TOKEN)
    with pytest.raises(hr.ConfigError, match="HEADRACE_SEARCH_TOKEN hold the same"):
        api.start()


def test_the_login_link_works_once(api):
    address, _, code = api.start().site.login_link.partition("#login=")
    assert address == f"{api.url}/" and TOKEN not in code
    api.get("jobs", token=code, status=403)
    session = api.post("session", token=code, status=201)["token"]
    api.post("session", token=code, status=401)
    api.get("jobs", token=session)
    assert not api.client.cookies
    api.call("DELETE", "/api/session", token=session, status=204)
    api.get("jobs", token=session, status=401)


def test_links_and_sessions_run_out(api, monkeypatch):
    def wait(seconds):
        monkeypatch.setattr(logins, "time", SimpleNamespace(time=lambda: time.time() + seconds))

    code = api.start().site.login_link.partition("#login=")[2]
    session = api.post("session", status=201)["token"]
    wait(16 * 60)
    api.post("session", token=code, status=401)
    wait(6 * 24 * 3600)
    session = api.post("session", token=session, status=201)["token"]
    api.get("jobs", token=session)
    wait(8 * 24 * 3600)
    api.get("jobs", token=session, status=401)


def test_other_names_and_pages_are_refused(api):
    api.start()
    for host in (f"localhost:{api.port}", "LOCALHOST:8080", "[::1]:7390"):
        api.get("jobs", headers={"Host": host, "Origin": f"http://{host}"})
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "["):
        assert "--public-url" in api.get("jobs", headers={"Host": host}, status=403)["error"]
        api.call("GET", "/", headers={"Host": host}, status=403)
    for origin in ("https://other.example", "null", f"http://127.0.0.1:{api.port + 1}"):
        api.post("jobs/load/pause", headers={"Origin": origin}, status=403)
    assert not api.get("jobs/load")["paused"]


def test_behind_a_proxy(api):
    api.start(public_url="https://Search.example:443/headrace")
    assert api.site.login_link.startswith("https://Search.example:443/headrace/#login=")
    for host in ({"Host": "search.example"}, {}):  # a proxy may pass the name on, or not
        api.post("jobs/load/pause", headers={"Origin": "https://search.example", **host})
    api.get("jobs", headers={"Host": "other.example"}, status=403)


@pytest.mark.parametrize("url", ["search.example", "https://", "https://a:b@c", "http://a:port"])
def test_a_wrong_public_url_is_refused(api, url):
    with pytest.raises(hr.ConfigError, match="--public-url takes"):
        api.start(public_url=url)


def test_tls(api):
    authority, server = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server)
    authority.configure_trust(trust := ssl.create_default_context())
    assert api.start(tls=server).site.url.startswith("https://")
    assert httpx.get(f"{api.site.url}health", verify=trust, trust_env=False).is_success


def test_every_answer_has_the_content_policy(api):
    api.start()
    for path, status in {"/": 200, "/health": 200, "/api/jobs": 401, "/nothing": 404}.items():
        answer = api.client.get(path)
        policy = answer.headers["content-security-policy"]
        assert answer.status_code == status
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert answer.headers["x-content-type-options"] == "nosniff"
    assert api.client.get("/").headers["content-type"].startswith("text/html")


def test_requests_have_limits(api):
    large = {"review": "x" * 70_000}
    assert (
        "too large" in api.start().post("jobs/load/held/confirm", body=large, status=413)["error"]
    )
    assert "60 KiB" in api.get("jobs", headers={"Cookie": "x" * 62_000}, status=431)["error"]
    assert "limit" in api.get("search", q="tea", limit=1001, status=400)["error"]


def test_a_fault_shows_neither_its_cause_nor_a_secret(api, monkeypatch, caplog):
    def fail():
        raise RuntimeError(f"cannot use {TOKEN}")

    monkeypatch.setattr(api.start().supervisor, "jobs", fail)
    assert api.get("jobs", status=500) == {"error": "the server failed; its log has the cause"}
    assert "/api/jobs failed: RuntimeError: cannot use ***" in caplog.text
