"""Answers that no real server gives on request, from a stand-in."""

import json
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

import headrace as hr

KEYS = [f"n{n}.txt" for n in range(6)]
DATE = "2020-01-01T00:00:00.000Z"


def tag(key):
    return f'"{key.encode().hex()}"'


def page(keys, token=None, truncated=False):
    contents = "".join(
        f"<Contents><Key>{key}</Key><Size>4</Size><ETag>{tag(key)}</ETag>"
        f"<LastModified>{DATE}</LastModified></Contents>"
        for key in keys
    )
    more = f"<NextContinuationToken>{token}</NextContinuationToken>" if token else ""
    flag = f"<IsTruncated>{str(bool(token or truncated)).lower()}</IsTruncated>"
    return 200, f"<ListBucketResult>{flag}{more}{contents}</ListBucketResult>"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path.endswith(".txt"):
            status, body, *headers = self.server.object(unquote(url.path), self)
        else:
            status, body, *headers = self.server.listing(query, self)
        self.send_response(status)
        for header in [("Content-Length", len(body)), *headers]:
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        source = {"type": "s3", "endpoint": f"http://127.0.0.1:{running.server_port}"}

        def sync(**settings):
            keys = {"url": "s3://docs", "access_key_id": "id", "secret_access_key": "the-key"}
            table, retries = hr.SQLite(tmp_path / "out.db"), hr.Retries(patience=0)
            job = hr.Job("docs", source | (settings or keys), outputs=[table], retries=retries)
            return job.sync(tmp_path)

        running.listing, running.sync = lambda query, _: page(KEYS), sync
        running.object = lambda path, _: (200, "text")
        yield running
        running.shutdown()


@pytest.mark.parametrize(
    "second", [(500, ""), (200, "<ListBucketResult><Cont"), (200, "<html>Back soon</html>")]
)
def test_a_bad_second_page_deletes_nothing(server, second):
    def listing(query, _):
        if "start-after" in query:
            return page([key for key in KEYS if key > query["start-after"]])
        return second if "continuation-token" in query else page(KEYS[:3], "more")

    assert server.sync().added == 6
    server.listing = listing
    assert server.sync().deleted == 0


def test_a_listing_that_promises_more_without_saying_where_ends(server):
    server.sync()
    server.listing = lambda query, _: page(KEYS[:3], truncated=True)
    report = server.sync()
    assert report.deleted == 0 and "begins again" in report.problems[0]


def test_an_empty_page_is_not_the_end(server):
    server.listing = lambda query, _: page(KEYS) if "continuation-token" in query else page([], "t")
    assert server.sync().added == 6


def hold(server, objects):
    """As Amazon does, which unlike MinIO takes every key as it is."""

    def object(path, request):
        if (key := path.removeprefix("/docs/")) not in objects:
            return 404, ""
        if request.headers.get("If-Match", tag(key)) != tag(key):
            return 412, ""
        dated = "Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT"
        return 200, objects[key], ("ETag", tag(key)), dated

    server.object = object
    server.listing = lambda query, _: page(k for k in objects if k > query.get("start-after", ""))


def test_keys_with_empty_parts_or_a_leading_slash_are_indexed(server, tmp_path):
    objects = {"//c.txt": "deep", "/d.txt": "lead", "a b//b.txt": "pair", "a b/b.txt": "lone"}
    hold(server, objects)
    assert server.sync().added == 4
    with closing(sqlite3.connect(tmp_path / "out.db")) as database:
        texts = dict(database.execute("SELECT url, text FROM documents"))
    assert texts == {f"s3://docs/{key}".replace(" ", "%20"): text for key, text in objects.items()}
    assert server.sync().fetched == 0
    del objects["/d.txt"]
    assert server.sync().deleted == 1


def test_keys_that_differ_only_by_a_leading_slash_are_reported(server):
    hold(server, {"/a.txt": "lead", "a.txt": "bare", "b.txt": "fine"})
    for _ in range(2):
        report = server.sync()
        assert not report.ok and "rename one" in str(report.failures)


def test_a_wrong_clock_is_no_denial(server):
    said = "<Error><Code>RequestTimeTooSkewed</Code><Message>Too large</Message></Error>"
    server.listing = lambda query, _: (403, said)
    assert "this machine's clock" in server.sync().problems[0]


def test_a_bucket_is_followed_to_its_region(server):
    def listing(query, request):
        if "/eu-west-2/" in request.headers["Authorization"]:
            return page(KEYS)
        moved = "<Error><Code>PermanentRedirect</Code><Message>Moved</Message></Error>"
        return 301, moved, ("x-amz-bucket-region", "eu-west-2")

    server.listing = listing
    assert server.sync().added == 6


def test_google_cloud_storage(server):
    def listing(query, request):
        assert request.path.startswith("/storage/v1/b/docs/o")
        facts = {"size": "4", "etag": "CAE=", "updated": DATE, "md5Hash": "", "contentType": ""}
        return 200, json.dumps({"items": [{"name": f"in/{key}", **facts} for key in KEYS]})

    server.listing = listing
    assert server.sync(url="gs://docs/in", anonymous=True).added == 6
    assert server.sync(url="gs://docs/in", anonymous=True).fetched == 0
