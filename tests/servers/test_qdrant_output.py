import pytest
from project_helper import desk  # noqa: F401

from servers.engine_cases import Engine, EngineCases, sends
from servers.recipes import qdrant
from servers.store_cases import MAP, note, notes, said

FOUR = {"size": 4, "distance": "Cosine"}


class Collection(Engine):
    type, noun = "qdrant", "collection"
    refusal = None

    def make_existing(self, vectors=None):
        self.call("PUT", f"/collections/{self.name}", {"vectors": vectors or {"embedding": FOUR}})

    def documents(self):
        return {str(point["id"]): point["payload"] for point in self.scroll()}

    def write(self, id, fields):
        payload = {name: value for name, value in fields.items() if name != "embedding"}
        vector = {name: fields[name] for name in fields.keys() - payload.keys()}
        point = {"id": int(id) if id.isdigit() else id, "payload": payload, "vector": vector}
        self.call("PUT", f"/collections/{self.name}/points", {"points": [point]})

    def remove(self, ids):
        self.call("POST", f"/collections/{self.name}/points/delete", {"points": ids})

    def drop(self):
        self.call("DELETE", f"/collections/{self.name}")
        self.make_existing()

    def hits(self, clause):
        return [str(point["id"]) for point in self.scroll(filter=clause)]

    def field_count(self):
        return len(self.call("GET", f"/collections/{self.name}")["result"]["payload_schema"])

    def scroll(self, **request):
        request |= {"limit": 999, "with_vector": True}
        page = self.call("POST", f"/collections/{self.name}/points/scroll", request)
        return page["result"]["points"]


@pytest.fixture
def store():
    with qdrant.serve() as server:
        yield Collection(server)


class TestQdrant(EngineCases):
    test_a_crash_of_the_server_in_mid_sync_loses_nothing = None  # it would only test the stand-in

    def test_a_write_that_is_only_acknowledged_is_not_confirmed(self, bench, front):
        front.fault = lambda r: sends(r) and (200, {"result": {"status": "wait_timeout"}})
        assert "wait_timeout" in said(bench.sync(notes(1), port=front.port, patience=0.1, ok=False))

    def test_an_unnamed_vector_and_a_nested_payload(self, bench, store):
        store.make_existing(FOUR)
        names = {"text": "page_content", "vector": "vector"}
        names |= {"fields": "metadata", "access": "metadata.acl"}
        for access in ["ann"], ["bob"]:
            docs = [note("a", vector=[2.0, 0, 0, 0], fields={"x": 1}, access=access), note("b")]
            bench.sync(docs, map=names)
        [point] = store.scroll(filter=bench.output(map=names).access_filter(["bob"]))
        assert point["vector"] == [1, 0, 0, 0]
        assert point["payload"]["metadata"] == {"x": 1, "acl": ["bob"]}
        assert bench.drift(docs, map=names) == (0, 0, 0)

    def test_a_number_whose_last_digit_it_changes_is_no_drift(self, bench, store):
        """The server's parser of JSON does that."""
        bench.sync(docs := [note("a", fields={"score": 0.9146155235219107})])
        [(id, stored)] = store.documents().items()
        for score, different in (0.9146155235219108, 0), (0.92, 1):
            store.write(id, stored | {"fields": {"score": score}})
            assert bench.drift(docs) == (0, different, 0)

    def test_check_names_a_vector_that_the_collection_lacks(self, bench, store):
        store.make_existing()
        assert "did you mean 'embedding'?" in bench.problem(map=MAP | {"vector": "embeding"})

    def test_the_key_goes_in_its_own_header(self, bench, store):
        bench.sync(notes(1), api_key="a-secret-key")
        assert {request.headers["api-key"] for request in store.server.requests} == {"a-secret-key"}
