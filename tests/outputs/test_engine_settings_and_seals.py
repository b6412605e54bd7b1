"""What the outputs to search engines do without a server."""

import socket
from array import array
from math import hypot

import pytest
from http_helper import Front
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import json
from project_helper import desk  # noqa: F401

import headrace as hr
from headrace.config.plugins import make_output
from headrace.model.fingerprint import fingerprint
from headrace.outputs.facets import Faceted
from headrace.outputs.layout import Layout, Mapped

TYPES = ["opensearch", "elasticsearch", "solr", "meilisearch", "qdrant"]
LAYOUTS = [
    Layout(),
    Faceted(id="doc_id"),
    Mapped({"text": "body", "fields": "about", "access": "about.acl", "vector": "v"}, nested=True),
]
TEXT = st.text(st.characters(exclude_categories=["Cs"]))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | TEXT | st.datetimes(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
VECTORS = st.lists(st.integers(-1000, 1000).map(float), min_size=1, max_size=8).filter(any)
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def output(type="opensearch", **changes):
    return make_output({"type": type, "url": "https://a.test"} | changes)


def configure(desk, type, url, *lines):  # noqa: F811
    desk.fill("docs", 1)
    table = f'[outputs.out]\ntype = "{type}"\nurl = "{url}"'
    desk.configure("retries = { patience = 0 }", table, *lines, outputs='["out"]')


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"url": "localhost:9200"}, "url must be an address"),
        ({"url": "https://ann:hunter2@a.test"}, "use password or api_key"),
        ({"url": "http://a.test/solr/#/docs"}, "url must be an address"),
        ({"index": "Docs"}, "lower case"),
        ({"index": "docs*"}, "one name"),
        ({"type": "meilisearch", "index": "a/b"}, "only letters"),
        ({"index": "a", "collection": "b"}, "keep index"),
        ({"user": "ann"}, "give both"),
        ({"api_key": "hunter2", "token": "hunter2"}, "only one"),
        ({"api_key": "hunter2\nx"}, "copy it again"),
        ({"cert_key": "key.pem"}, "needs cert"),
        ({"connections": 0}, "at least 1"),
        ({"map": {}}, "map is empty"),
        ({"map": {"txt": "body"}}, "did you mean 'text'"),
        ({"map": {"text": ""}}, "needs the name"),
        ({"map": {"text": "body", "title": "body"}}, "both go to 'body'"),
        ({"map": {"text": "headrace_job"}}, "both go to"),
        ({"type": "meilisearch", "map": {"access": "a.b"}}, "without a dot"),
    ],
)
def test_a_bad_setting_is_named(changes, message):
    with pytest.raises(hr.ConfigError, match=message) as caught:
        output(**changes)
    assert "hunter2" not in str(caught.value)


def test_only_the_map_sends_everything_again():
    def of(**changes):
        return fingerprint(output(**changes).fingerprint())

    assert of() == of(url="http://b.test", user="ann", password="hunter2", timeout=1)
    assert of() != of(map={"fields.a": "b"}) == of(map={"fields": {"a": "b"}})


@pytest.mark.parametrize("type", TYPES)
def test_a_server_that_is_down_is_one_line(desk, type):  # noqa: F811
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        configure(desk, type, f"http://127.0.0.1:{unused.getsockname()[1]}")
        [problem] = desk.sync(status=1)["problems"]
    assert "no answer from 127.0.0.1" in problem


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, b"hunter2 is wrong"), "credentials are wrong"),
        ((200, b"<html>"), "does not answer in JSON"),
        ((200, {"hello": "world"}), "correct url"),
        ((404, b"<html>"), "correct url"),
        ((302, b"", {"Location": "/login"}), "redirects to"),
    ],
)
def test_the_wrong_server_is_one_line(desk, type, answer, message):  # noqa: F811
    with Front(lambda request: answer) as front:
        configure(desk, type, front.url, 'api_key = "hunter2"')
        [problem] = desk.sync(status=1)["problems"]
    assert message in problem and "hunter2" not in problem
    assert "/login" not in [request.path for request in front.requests]


@pytest.mark.parametrize("layout", LAYOUTS)
@quick
@given(TEXT, st.dictionaries(TEXT, VALUES, max_size=4), st.none() | VECTORS)
def test_a_record_is_intact_until_it_is_altered(layout, text, fields, vector):
    record = hr.Record("key", "job", "id", "part", text=text, fields=fields, access=("ann",))
    record.vector = vector
    record.digest = record.checksum()
    stored = json.decode(json.encode(layout.write(record)))
    if vector:
        stored[layout.names["vector"]] = list(array("f", (n / hypot(*vector) for n in vector)))
    back = layout.read("key", stored)
    assert (back.id, back.part, tuple(back.access)) == ("id", "part", ("ann",))
    assert back.checksum() == back.digest == record.digest
    back = layout.read("key", stored | {layout.names["text"]: f"{text} and more"})
    assert back.checksum() != back.digest


@pytest.mark.parametrize("layout", LAYOUTS)
@quick
@given(st.data())
def test_any_document_can_be_read_back(layout, data):
    stored = data.draw(st.dictionaries(st.sampled_from(list(layout.names.values())), VALUES))
    record = layout.read("key", json.decode(json.encode(stored)))
    assert isinstance(record.key, str) and isinstance(record.id, str)


@quick
@given(TEXT, TEXT)
def test_meilisearch_tells_any_two_tokens_apart(one, other):
    first, second = (output("meilisearch").access_filter([token]) for token in (one, other))
    assert (first.lower() == second.lower()) == (one == other)
    assert first.isascii() and first.count('"') == 2
