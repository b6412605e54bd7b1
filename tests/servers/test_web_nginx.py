"""The `web` source against nginx."""

# ruff: noqa: F811

import os
import re
import signal
import threading
from pathlib import Path
from urllib.parse import quote, unquote

import pytest
from extract.making import pdf
from msgspec.structs import replace
from project_helper import counts, desk, wait_for  # noqa: F401
from site_helper import configure, page, texts

import headrace as hr
from headrace.sources.web import Web
from headrace.testing import SourceSuite
from servers.harness import debian, free_port, run
from servers.recipes import nginx
from servers.relay import Relay

DOCS = Path(__file__).parents[2] / "docs" / "sources" / "web.md"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with nginx.serve("autoindex on; gzip on; gzip_min_length 1; charset utf-8;") as server:
        yield server


def put(server, name, content, date=1_000_000_000):
    """By default a file is old enough for its validators to be trusted."""
    file = server.root / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    if date:
        os.utime(file, (date, date))


def lock(server, password):
    (server.data / "users").write_text(f"ann:{{PLAIN}}{password}\n")
    return f"auth_basic site; auth_basic_user_file {server.data}/users;"


class ByName(Web):
    """The suite names documents as files are named, and the source by their URLs."""

    def __init__(self, url):
        super().__init__(url)
        self.url = url

    def scan(self, checkpoint):
        for item in super().scan(checkpoint):
            yield self._named(item) if isinstance(item, hr.Ref | hr.Document) else item

    def fetch(self, ref):
        return self._named(super().fetch(self._addressed(ref)))

    def exists(self, ref):
        return super().exists(self._addressed(ref))

    def _named(self, item):
        return replace(item, id=unquote(item.id.removeprefix(self.url)) or ".")

    def _addressed(self, ref):
        return replace(ref, id=self.url + ("" if ref.id == "." else quote(ref.id)))


class TestConformance(SourceSuite):
    several = 40

    @pytest.fixture
    def make_source(self, server):
        return lambda: ByName(server.url)

    @pytest.fixture
    def write(self, server):
        return lambda id, text: put(server, id, text, date=None)

    @pytest.fixture
    def remove(self, server):
        return lambda id: (server.root / id).unlink()


def test_nothing_unchanged_is_downloaded(desk, server):
    put(server, "index.html", page("home", "hub", "report.pdf", "big.txt"))
    put(server, "hub/index.html", page("hub", "a.html"))
    put(server, "hub/a.html", page("apple"))
    put(server, "report.pdf", pdf([["Quarterly figures"]]))
    put(server, "big.txt", "many words " * 200_000)
    configure(desk, server.url)
    assert counts(desk.sync()) == {"added": 5}
    assert "Quarterly figures" in texts(desk, server.url)["/report.pdf"]

    server.requests()
    report = desk.sync()
    assert (counts(report), report["fetched"]) == ({"unchanged": 5}, 0)
    assert {status for status, _, _ in server.requests()} == {"301", "304", "404"}

    put(server, "hub/a.html", page("melon"), date=900_000_000)  # an older copy, of the same size
    assert counts(desk.sync()) == {"updated": 1, "unchanged": 4}
    assert texts(desk, server.url)["/hub/a.html"] == "melon"


def test_a_page_leaves_the_sitemap_and_answers_404(desk, server):
    def list_pages(*names):
        entries = "".join(f"<url><loc>{server.url}{name}</loc></url>" for name in names)
        put(server, "sitemap.xml", f"<urlset>{entries}</urlset>")

    for name in "index.html", "a.html", "b.html":
        put(server, name, page(name))
    list_pages("a.html", "b.html")
    configure(desk, server.url)
    assert counts(desk.sync()) == {"added": 3}
    list_pages("a.html")
    (server.root / "b.html").unlink()
    assert counts(desk.sync()) == {"unchanged": 2, "deleted": 1}


@pytest.fixture
def thirty(server):
    put(server, "index.html", page("home", "hub.html", *(f"{n}.html" for n in range(25))))
    put(server, "hub.html", page("hub", *(f"{n}.html" for n in range(25, 28))))
    for number in range(28):
        put(server, f"{number}.html", page(f"number{number}"))


def test_a_server_stopped_in_mid_listing_deletes_nothing(desk, server, thirty):
    configure(desk, server.url)
    assert counts(desk.sync()) == {"added": 30}

    def crash():
        wait_for(lambda: "/0.html" in (server.data / "access.log").read_text())
        server.stop(signal.SIGKILL)

    server.requests()
    configure(desk, server.url, rate=10)
    (crashing := threading.Thread(target=crash)).start()
    report = desk.sync(status=1)
    crashing.join()
    assert report["unchanged"] and not (report["deleted"] or report["held"])
    assert len(desk.texts()) == 30
    server.start()
    configure(desk, server.url)
    assert counts(desk.sync()) == {"unchanged": 30}


def test_connections_cut_in_mid_answer_delete_nothing(desk, server, thirty):
    with Relay(server.port) as relay:
        configure(desk, f"http://127.0.0.1:{relay.port}/")
        desk.sync()
        before, relay.cut_after = desk.texts(), relay.received + 2000
        assert desk.sync(status=1)["unchanged"]
    assert desk.texts() == before


def test_a_robots_outage_deletes_nothing(desk, server, thirty):
    configure(desk, server.url)
    desk.sync()
    server.restart_with("location = /robots.txt { return 503; }")
    assert counts(desk.sync(status=1)) == {}
    assert len(desk.texts()) == 30


def test_wrong_credentials_give_one_line_and_close_the_records(desk, server, thirty):
    def sign_in(password):
        job = 'access = "public"'
        more = {"urls": [server.url + "hub.html"], "user": "ann", "password": password}
        configure(desk, server.url, job, outputs=["search"], **more)

    server.restart_with(lock(server, "the-right-one"))
    sign_in("the-right-one")
    assert counts(desk.sync()) == {"added": 30}
    sign_in("the-wrong-one")
    report = desk.sync(status=1)
    assert report["problems"] == [
        f"could not list '{server.url}': it answered 401 Unauthorized: "
        "the credentials are wrong or missing"
    ]
    assert not (report["failed"] or report["deleted"])
    assert desk.found("number7") and not desk.found("number7", "--as", "ann")
    assert "credentials" in "".join(vars(desk.run("check", status=1))[n] for n in ("out", "err"))
    sign_in("the-right-one")
    desk.sync()
    assert desk.found("number7", "--as", "ann")


def test_certificates_are_checked(desk, server, thirty):
    debian("openssl")
    certificate, key, port = server.data / "site.pem", server.data / "site.key", free_port()
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=site"
    name = "subjectAltName=IP:127.0.0.1"
    run(*making.split(), "-addext", name, "-keyout", key, "-out", certificate)
    server.restart_with(
        f"listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};"
        "keepalive_requests 3;"
    )
    configure(desk, f"https://127.0.0.1:{port}/")
    [problem] = desk.sync(status=1)["problems"]
    assert "set ca" in problem
    configure(desk, f"https://127.0.0.1:{port}/", ca=str(certificate))
    assert counts(desk.sync()) == {"added": 30}


@pytest.mark.parametrize("example", re.findall(r"(?s)```toml\n(.*?)```", DOCS.read_text()))
def test_the_examples_of_the_manual(desk, server, monkeypatch, example):
    for folder in "docs", "handbook", "policies":
        put(server, f"{folder}/index.html", page("welcome", "leave.html"))
        put(server, f"{folder}/leave.html", page("holidays"))
    server.restart_with(f"location /handbook {{ {lock(server, 'the-right-one')} }}")
    monkeypatch.setenv("INTRANET_PASSWORD", "the-right-one")
    example = re.sub(r"https://[\w.]*example\.com/", server.url, example)
    desk.write("headrace.toml", example.replace('user = "search"', 'user = "ann"'))
    desk.sync()
    assert desk.found("holidays")
