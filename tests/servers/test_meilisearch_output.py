import json

import pytest
from project_helper import desk, wait_for  # noqa: F401

from servers.engine_cases import Engine, EngineCases, sends
from servers.recipes import meilisearch
from servers.store_cases import MAP, note, notes, said


class Index(Engine):
    type = "meilisearch"
    refusal = None
    credentials = {"api_key": meilisearch.KEY}
    headers = {"Authorization": f"Bearer {meilisearch.KEY}"}

    def make_existing(self):
        self.task("POST", "/indexes", {"uid": self.name, "primaryKey": "uid"})
        settings = {"filterableAttributes": ["author"], "searchableAttributes": ["body"]}
        self.task("PATCH", f"/indexes/{self.name}/settings", settings)

    def documents(self):
        docs = self.call("GET", f"/indexes/{self.name}/documents", limit=999)["results"]
        return dict(sorted((doc.pop("uid"), doc) for doc in docs))

    def write(self, id, fields):
        self.task("POST", f"/indexes/{self.name}/documents", [fields | {"uid": id}])

    def remove(self, ids):
        self.task("POST", f"/indexes/{self.name}/documents/delete-batch", ids)

    def drop(self):
        self.task("DELETE", f"/indexes/{self.name}")
        self.task("POST", "/indexes", {"uid": self.name})

    def hits(self, clause):
        found = self.call("POST", f"/indexes/{self.name}/search", {"filter": clause, "limit": 999})
        return [hit["uid"] for hit in found["hits"]]

    def field_count(self):
        return len(self.call("GET", f"/indexes/{self.name}/stats")["fieldDistribution"])

    def task(self, *request):
        path = f"/tasks/{self.call(*request)['taskUid']}"
        wait_for(lambda: self.call("GET", path)["finishedAt"])
        assert self.call("GET", path)["status"] == "succeeded"


@pytest.fixture(scope="module")
def server():
    with meilisearch.serve() as server:
        yield server


@pytest.fixture
def store(server):
    return Index(server)


class TestMeilisearch(EngineCases):
    dimensions = None  # the version that can be installed has no embedders

    def test_fields_can_be_filtered(self, bench, store):
        bench.sync([note("a", fields={"team": ["eu", "us"]}), note("b", fields={"team": 7})])
        assert [len(store.hits(f'facets = "team={value}"')) for value in ("eu", 7, 8)] == [1, 1, 0]

    def test_a_failed_task_is_narrowed_to_its_document(self, bench, store):
        store.make_existing()
        settings = f"/indexes/{store.name}/settings"
        store.task("PATCH", settings, {"filterableAttributes": ["_geo"]})
        docs = [*notes(9), note("lost", fields={"place": "nowhere"})]
        report = bench.sync(docs, map=MAP | {"fields.place": "_geo"}, ok=False)
        assert (report.added, report.failed) == (9, 1)
        assert "lost" in said(report) and "_geo" in said(report)
        assert "_geo" in store.call("GET", settings)["filterableAttributes"]

    @pytest.mark.parametrize("settings", [{}, {"map": MAP}])
    def test_searches_of_an_index_in_use_are_not_spoiled(self, bench, store, settings):
        """Its own attributes must stay searchable, and the seal's words must not become so."""
        store.write("1", {"body": "the content"})
        report = bench.job(notes(1), **settings).sync(bench.state)
        found = store.call("POST", f"/indexes/{store.name}/search", {"q": "content"})
        assert [hit["uid"] for hit in found["hits"]] == ["1"]
        assert "searchableAttributes" in said(report)

    def test_looking_up_keys_grows_with_their_number(self, bench, front):
        bench.sync(notes(3000))
        bench.sync(notes(3000, access=["bob"]), port=front.port)
        asked = sum(len(r.body) for r in front.requests if r.path.endswith("/fetch"))
        assert asked < 3000 * 50

    def test_a_wrong_key_is_named_but_not_shown(self, bench):
        problem = bench.problem(api_key="a-wrong-key")
        assert "API key is invalid" in problem and "a-wrong-key" not in problem

    def test_vectors_need_a_later_version(self, bench):
        assert "1.13" in said(bench.sync(notes(1, vector=[1.0]), ok=False))

    def test_vectors_go_in_the_form_that_later_versions_document(self, bench, store, front):
        embedders, vectors = {}, {}

        def with_embedders(request):
            if sends(request):
                docs = request.json()
                vectors.update((doc["uid"], doc.pop("_vectors")["vector"]) for doc in docs)
                return request.forward(store.server.port, json.dumps(docs).encode())
            body = request.json() if request.body else {}
            if isinstance(body, list):
                return None
            embedders.update(body.pop("embedders", {}))
            retrieve = body.pop("retrieveVectors", False)
            status, answer = request.forward(store.server.port, request.body and json.dumps(body))
            answer = json.loads(answer)
            for doc in answer["results"] if retrieve else ():
                held = [vectors[doc["uid"]]] if vectors[doc["uid"]] else []
                doc["_vectors"] = {"vector": {"embeddings": held, "regenerate": False}}
            return status, answer | {"embedders": embedders}

        front.fault = with_embedders
        bench.sync(docs := [note("a", vector=[0.5, 1.0]), note("b")], port=front.port)
        assert embedders == {"vector": {"source": "userProvided", "dimensions": 2}}
        assert sorted(vectors.values(), key=bool) == [None, [0.5, 1.0]]
        assert bench.drift(docs, port=front.port) == (0, 0, 0)
