import json
import pickle
import socket
import threading
from array import array
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from headrace.model import ConfigError, Document, HeadraceError, Retry, Unavailable
from headrace.steps.embed import Embed

pytest.importorskip("httpx")

KEY = "sk-not-a-real-key"


class Handler(BaseHTTPRequestHandler):
    """Answers with each text's length, last text first, unless told what to answer."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], request))
        data = [{"index": i, "embedding": [len(t), 1]} for i, t in enumerate(request["input"])]
        status, headers, body = self.server.answer or (200, {}, {"data": data[::-1]})
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer = [], None
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def vectors(step, *texts):
    return [doc.vector for doc in step.many([Document("a", text=text) for text in texts])]


def test_embeds_in_order_and_leaves_blank_text_alone(server):
    step = Embed("m", url=server.url, api_key=KEY, dimensions=2, document_prefix="d: ", rate=5)
    step = pickle.loads(pickle.dumps(step))
    assert vectors(step, "a", " ", "b\ud800") == [array("f", [4, 1]), None, array("f", [5, 1])]
    body = {"model": "m", "input": ["d: a", "d: b?"], "dimensions": 2}
    assert server.requests == [("/v1/embeddings", f"Bearer {KEY}", body)]
    assert (step.isolated, step.rate) == (False, 5)


def test_requests_stay_within_the_limits(server):
    step = Embed("m", url=server.url)
    assert vectors(step, *["é" * 4000] * 40) == [array("f", [4000, 1])] * 40
    assert [len(body["input"]) for *_, body in server.requests] == [37, 3]


def test_the_recipe_rebuilds_the_step_without_holding_the_key(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY + "\n")
    url = server.url + "/embeddings?api-version=1"
    step = Embed("m", url=url, api_key="sk-another", api_key_env="MY_KEY", query_prefix="q: ")
    recipe = json.dumps(step.recipe())
    assert "sk-" not in recipe + repr(step.fingerprint())
    rebuilt = Embed(**json.loads(recipe))
    assert rebuilt.fingerprint() == step.fingerprint()
    assert rebuilt.embed_query("hi") == [5.0, 1.0]
    assert server.requests[0][:2] == ("/v1/embeddings?api-version=1", f"Bearer {KEY}")


def test_the_conventional_key_is_only_for_openai(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    vectors(Embed("m", url=server.url), "a")
    assert server.requests[0][1] is None
    assert Embed("m", url="https://api.openai.com/v1").recipe()["api_key_env"] == "OPENAI_API_KEY"
    for url in "http://api.openai.com/v1", "https://api.openai.com.example/v1":
        assert "api_key_env" not in Embed("m", url=url).recipe()


def test_a_key_that_is_not_set_is_named(server):
    with pytest.raises(Unavailable, match="set UNSET_KEY"):
        vectors(Embed("m", url=server.url, api_key_env="UNSET_KEY"), "a")


def test_only_what_shapes_the_vectors_is_fingerprinted():
    def fingerprint(**changes):
        return Embed(**{"model": "m", "url": "https://a.test/v1"} | changes).fingerprint()

    assert fingerprint(api_key=KEY, rate=1, batch=2, timeout=3, query_prefix="q") == fingerprint()
    changes = {"model": "n", "url": "https://b.test", "dimensions": 2, "document_prefix": "d"}
    assert all(fingerprint(**{name: value}) != fingerprint() for name, value in changes.items())


@pytest.mark.parametrize(
    ("status", "body", "kind", "message"),
    [
        (429, {"error": {"message": "Slow down"}}, Retry, "429: Slow down"),
        (502, b"<html>", Retry, "502: Bad Gateway"),
        (429, {"error": {"code": "insufficient_quota"}}, Unavailable, "429"),
        (401, {"error": {"message": f"Bad key {KEY[:9]}"}}, Unavailable, "key is wrong"),
        (403, {"detail": f"No\nentry for {KEY}"}, Unavailable, "No entry for"),
        (404, {"error": "no such model"}, Unavailable, "no such model"),
        (400, {"error": {"message": "Unknown", "param": "model"}}, Unavailable, "Unknown"),
        (400, {"error": {"message": "Too long"}}, HeadraceError, "Too long"),
        (200, b"<html>", Unavailable, "did not answer with embeddings"),
        (200, {"data": []}, HeadraceError, "one vector for each"),
        (200, {"data": [{"index": 0, "embedding": [1]}]}, Unavailable, "ignores dimensions"),
    ],
)
def test_trouble_is_told_apart(server, status, body, kind, message):
    server.answer = status, {}, body
    with pytest.raises(HeadraceError, match=message) as caught:
        vectors(Embed("m", url=server.url, api_key=KEY, dimensions=2), "a")
    assert type(caught.value) is kind
    assert "sk-" not in str(caught.value)


def test_retry_after_is_honoured(server):
    def after(header):
        server.answer = 429, {"Retry-After": header}, {}
        with pytest.raises(Retry) as caught:
            vectors(Embed("m", url=server.url), "a")
        return caught.value.after

    assert after("7") == 7
    assert 3000 < after(format_datetime(datetime.now(UTC) + timedelta(hours=1), True)) <= 3600
    assert after("Wed, 21 Oct 2015 07:28:00 GMT") == 0
    assert after("soon") is None


@pytest.mark.parametrize("listening", [False, True], ids=["refused", "silent"])
def test_no_answer_is_worth_a_retry(listening):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listening:
            own.listen()
        step = Embed("m", url=f"http://127.0.0.1:{own.getsockname()[1]}", timeout=0.05)
        with pytest.raises(Retry, match="no answer"):
            vectors(step, "a")


@pytest.mark.parametrize(
    "options",
    [
        {"url": "localhost:8080"},
        {"url": "https://a.test:port"},
        {"url": "https://ann:hunter2@a.test"},
        {"url": "https://a.test/?api-key=hunter2"},
        {"model": None},
        {"pooling": "cls"},
        {"dimensions": 0},
        {"batch": 2049},
    ],
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))) as caught:
        Embed(**{"model": "m", "url": "https://a.test"} | options)
    assert "hunter2" not in str(caught.value)
