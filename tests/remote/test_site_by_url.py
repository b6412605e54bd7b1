import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from project_helper import counts

PAGES = {"/docs/": '<a href="more">heron</a>', "/docs/more": "<p>another heron</p>"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = PAGES.get(self.path, "").encode()
        refused = self.server.login and self.server.login != self.headers["Authorization"]
        self.send_response(404 if not body else 401 if refused else 200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HEADRACE_STATE", "state")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.login, server.url = None, f"http://127.0.0.1:{server.server_port}/docs/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_site_is_synced_remembered_and_forgotten(desk, site):
    assert desk.sync(site.url)["job"] == "127.0.0.1"
    assert desk.found("heron") == [site.url, f"{site.url}more"]
    assert counts(desk.sync()) == counts(desk.sync(site.url)) == {"unchanged": 2}
    assert desk.run("status", "--json").line["url"] == site.url
    desk.run("verify", site.url)
    desk.run("forget", site.url, "--purge")
    assert desk.found("heron") == []


def test_a_password_is_used_but_not_remembered(desk, site):
    site.login = "Basic " + b64encode(b"ann:open/sesame").decode()
    done = desk.run("sync", site.url.replace("//", "//ann:open%2Fsesame@"))
    assert len(desk.found("heron")) == 2 and "not remembered" in done.err
    kept = [file.read_bytes() for file in (desk / "state").rglob("*") if file.is_file()]
    assert not any(b"sesame" in data for data in [*kept, done.err.encode()])
    assert "401" in str(desk.sync(status=1))
