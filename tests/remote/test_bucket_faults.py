"""Answers that no real server gives on request, from a stand-in."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

import headrace as hr

KEYS = [f"n{n}.txt" for n in range(6)]
DATE = "2020-01-01T00:00:00.000Z"


def page(keys, token=None, truncated=False):
    contents = "".join(
        f'<Contents><Key>{key}</Key><Size>4</Size><ETag>"e"</ETag>'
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
        is_object = url.path.endswith(".txt")
        status, body, *headers = (200, "text") if is_object else self.server.listing(query, self)
        self.send_response(status)
        for header in [("Content-Length", len(body)), *headers]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        source = {"type": "s3", "endpoint": f"http://127.0.0.1:{running.server_port}"}

        def sync(**settings):
            keys = {"url": "s3://docs", "access_key_id": "id", "secret_access_key": "the-key"}
            job = hr.Job("docs", source | (settings or keys), [], retries=hr.Retries(patience=0))
            return job.sync(tmp_path)

        running.listing, running.sync = lambda query, _: page(KEYS), sync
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


def test_keys_with_empty_parts_harm_only_themselves(server):
    server.listing = lambda query, _: page(["a//b.txt", *KEYS])
    report = server.sync()
    assert (report.added, report.skipped) == (6, 1)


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
