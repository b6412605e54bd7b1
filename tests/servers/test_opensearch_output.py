"""OpenSearch for real, and in the place of Elasticsearch wherever the two are alike."""

import json
from inspect import signature
from urllib.parse import quote

import pytest
from elasticsearch.dsl import field, types
from http_helper import Front
from project_helper import desk  # noqa: F401

from servers.engine_cases import Engine, EngineCases, sends
from servers.recipes import opensearch
from servers.store_cases import MAP, Bench, note, notes, said

EXISTING = {
    "body": {"type": "text"},
    "acl": {"type": "keyword"},
    "author": {"type": "keyword"},
    "year": {"type": "integer"},
    "published": {"type": "date"},
}


class Index(Engine):
    type = "opensearch"

    def make_existing(self, settings=None, **mappings):
        mappings = {"dynamic": "strict", "properties": EXISTING} | mappings
        self.call("PUT", f"/{self.name}", {"mappings": mappings, "settings": settings or {}})

    def documents(self):
        return {hit["_id"]: hit["_source"] for hit in self._search({"match_all": {}})}

    def write(self, id, fields):
        self.call("PUT", f"/{self.name}/_doc/{quote(id)}", fields, refresh=True)

    def remove(self, ids):
        for id in ids:
            self.call("DELETE", f"/{self.name}/_doc/{id}", refresh=True)

    def drop(self):
        self.call("DELETE", f"/{self.name}")
        self.call("PUT", f"/{self.name}")

    def hits(self, clause):
        return [hit["_id"] for hit in self._search({"bool": {"filter": clause}})]

    def refresh_seldom(self):
        self.call("PUT", f"/{self.name}/_settings", {"refresh_interval": "1h"})

    def mappings(self):
        return self.call("GET", f"/{self.name}/_mapping")[self.name]["mappings"]

    def field_count(self):
        return json.dumps(self.mappings()).count('"type"')

    def _search(self, query):
        return self.call("POST", f"/{self.name}/_search", {"query": query}, size=999)["hits"][
            "hits"
        ]


@pytest.fixture(scope="module")
def server():
    with opensearch.serve(most_bytes="12mb") as server:
        yield server


@pytest.fixture
def store(server):
    yield (index := Index(server))
    index.call("DELETE", f"/{index.name}*")


class TestOpenSearch(EngineCases):
    dimensions = None  # the k-NN plug-in cannot be installed

    def test_only_the_items_that_were_turned_away_are_sent_again(self, bench, store, front):
        sent = []

        def half_busy_twice(request):
            if not sends(request):
                return None
            lines = request.body.splitlines(keepends=True)
            sent.append(count := len(lines) // 2)
            taken = count // 2 if len(sent) <= 2 else count
            request.forward(store.server.port, b"".join(lines[: 2 * taken]))
            busy = {"status": 429, "error": {"type": "rejected_execution_exception"}}
            items = [{"index": {"status": 201} if n < taken else busy} for n in range(count)]
            return 200, {"errors": taken < count, "items": items}

        front.fault = half_busy_twice
        bench.sync(notes(20), port=front.port)
        assert (sent, len(bench.texts())) == ([20, 10, 5], 20)

    def test_the_servers_own_limit_of_size(self, bench):
        report = bench.sync([note("big", "word " * 3_000_000), *notes(3)], ok=False)
        assert (report.added, report.failed) == (3, 1)
        assert "too large" in said(report)

    def test_fields_can_be_filtered(self, bench, store):
        bench.sync([note("a", fields={"team": ["eu", "us"]}), note("b", fields={"team": "asia"})])
        assert len(store.hits({"term": {"fields.team": "eu"}})) == 1

    def test_more_tokens_than_a_clause_takes(self, bench):
        bench.sync(notes(2))
        assert len(bench.found([*map(str, range(70_000)), "ann"])) == 2

    def test_a_read_only_index_is_one_problem(self, bench, store):
        bench.sync(notes(1))
        store.call("PUT", f"/{store.name}/_settings", {"index.blocks.write": True})
        [problem] = bench.sync(notes(30), ok=False).problems
        assert "blocked" in problem

    def test_a_log_that_is_synced_late_is_flushed(self, bench, store):
        store.make_existing({"translog.durability": "async"})
        bench.sync(notes(3), map=MAP)
        stats = store.call("GET", f"/{store.name}/_stats/flush")["_all"]["primaries"]
        assert stats["flush"]["total"] > 0

    def test_an_alias_its_notes_and_its_objects_are_respected(self, bench, store):
        properties = {"about": {"properties": EXISTING}}
        store.make_existing(properties=properties, _meta={"owner": "intranet"})
        store.call("PUT", f"/{store.name}/_alias/{store.name}-alias")
        names = {attribute: f"about.{name}" for attribute, name in MAP.items()}
        settings = {"index": f"{store.name}-alias", "map": names}
        for access in ["ann"], ["bob"]:
            bench.sync(docs := notes(1, access=access), **settings)
        [stored] = store.documents().values()
        assert stored["about"] == {"body": "text of n0", "acl": ["bob"]}
        assert store.mappings()["_meta"]["owner"] == "intranet"
        assert bench.drift(docs, **settings) == (0, 0, 0)

    def test_text_that_is_not_stored_survives_a_change_of_access(self, bench, store):
        store.make_existing(_source={"excludes": ["body"]})
        assert "access_in_place = false" in bench.problem(map=MAP)
        for access in ["ann"], ["bob"]:
            bench.sync(docs := notes(1, access=access), map=MAP, access_in_place=False)
        assert store.hits({"match": {"body": "text"}}) == bench.found(["bob"], map=MAP) != []
        assert bench.drift(docs, map=MAP, access_in_place=False) == (0, 0, 0)

    def test_a_refresh_that_some_shards_miss_confirms_no_revocation(self, bench, front):
        bench.sync(notes(1))
        front.fault = lambda r: r.path.endswith("_refresh") and (200, {"_shards": {"failed": 1}})
        docs = notes(1, access=["bob"])
        assert "shards" in said(bench.sync(docs, port=front.port, patience=0.1, ok=False))

    def test_a_reader_is_revoked_though_the_new_access_is_refused(self, bench):
        bench.sync(notes(1))
        assert bench.sync(notes(1, access=["x" * 40_000]), ok=False).failed == 1
        assert bench.found(["ann"]) == []

    def test_a_template_chooses_the_analyser(self, bench, store):
        text = {"type": "text", "analyzer": "english"}
        template = {"mappings": {"dynamic": "strict", "properties": {"text": text}}}
        patterns = {"index_patterns": [store.name]}
        store.call("PUT", f"/_index_template/{store.name}", patterns | {"template": template})
        bench.sync([note("a", "holidays", fields={"long": "x" * 40_000})])
        assert store.hits({"match": {"text": "holiday"}})

    def test_a_field_that_is_copied_into_the_access_is_refused(self, bench, store):
        store.make_existing(properties=EXISTING | {"author": {"type": "keyword", "copy_to": "acl"}})
        assert "'acl'" in bench.problem(map=MAP)

    def test_a_documents_own_field_cannot_add_to_its_access(self, bench, store):
        acl = {"acl": {"type": "keyword"}}
        about = {"dynamic": False, "properties": {"who": {"properties": acl}}}
        store.make_existing(properties={"about": about})
        names = {"fields": "about", "access": "about.who.acl"}
        fields = [{"who.acl": "eve"}, {"who": {"acl.": "eve"}}, {"who.": {"acl": "eve"}}]
        docs = [note(str(n), fields=one) for n, one in enumerate(fields)]
        bench.sync(docs, map=names)
        assert (bench.found(["eve"], map=names), len(bench.found(["ann"], map=names))) == ([], 3)
        assert bench.drift(docs, map=names) == (0, 0, 0)

    def test_vectors_without_the_plug_in_say_so(self, bench, front):
        report = bench.sync(notes(3, vector=[1.0, 2.0]), port=front.port, ok=False)
        assert "k-NN plug-in" in report.problems[0]
        created = next(request.json() for request in front.requests if request.method == "PUT")
        assert created["settings"] == {"index.knn": True}


class TestElasticsearch:
    """Its two types of field are checked against its own client, and then stood in for."""

    @pytest.fixture
    def bench(self, store, tmp_path):
        self.asked = {}

        def translated(request):
            body = request.json() if request.method == "PUT" else {}
            properties = body.get("mappings", body).get("properties", {})
            self.asked |= properties
            for name, kind in (("fields", "flat_object"), ("vector", "double")):
                if name in properties:
                    properties[name] = {"type": kind}
            status, answer = request.forward(store.server.port, body and json.dumps(body).encode())
            if request.method == "GET" and "vector" in self.asked:
                vector = json.dumps(self.asked["vector"]).encode()
                answer = answer.replace(b'{"type":"double"}', vector)
            return status, answer

        with Front(translated) as self.front:
            disguised = Index(self.front)
            disguised.type, disguised.name = "elasticsearch", store.name
            disguised.credentials = {"api_key": "an-encoded-key"}
            yield Bench(disguised, tmp_path / "state")

    def test_a_life_with_vectors(self, bench):
        for access in ["ann"], ["bob"]:
            bench.sync(docs := notes(3, vector=[0.1, 0.2], access=access, fields={"a": 1}))
        assert (bench.found(["ann"]), len(bench.found(["bob"]))) == ([], 3)
        assert bench.drift(docs) == (0, 0, 0)
        assert "2 numbers" in said(bench.sync(notes(3, vector=[1.0] * 3), ok=False))
        assert self.front.requests[0].headers["authorization"] == "ApiKey an-encoded-key"

    def test_its_requests_fit_its_own_client(self, bench):
        bench.sync(docs := notes(1, vector=[0.1, 0.2]))
        bench.drift(docs)
        assert {"fields", "vector", "access"} < self.asked.keys()
        for kind in self.asked.values():
            known = signature(field.Field.get_dsl_class(kind["type"]).__init__).parameters
            assert kind.keys() - {"type"} <= known.keys()
        search = next(r.json() for r in self.front.requests if b'"size"' in r.body)
        assert search["_source"].keys() <= signature(types.SourceFilter).parameters.keys()

    def test_the_manual_works(self, bench, desk, monkeypatch):  # noqa: F811
        EngineCases.test_the_manual_works(self, bench.store, desk, monkeypatch)
