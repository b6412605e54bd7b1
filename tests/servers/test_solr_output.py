import pytest
from project_helper import desk  # noqa: F401

import headrace as hr
from servers.engine_cases import Engine, EngineCases
from servers.recipes import solr
from servers.store_cases import MAP, note, notes, said

EXISTING = [
    {"name": "body", "type": "text_general", "multiValued": False},
    {"name": "acl", "type": "strings"},
    {"name": "author", "type": "string"},
    {"name": "year", "type": "pint"},
    {"name": "published", "type": "pdate"},
    {"name": "embedding", "type": "four"},
]


class Core(Engine):
    type, noun, base = "solr", "collection", "/solr"

    def make_existing(self, *more):
        four = {"name": "four", "class": "solr.DenseVectorField", "vectorDimension": 4}
        schema = {"add-field-type": four, "add-field": [*EXISTING, *more]}
        self.call("POST", f"/{self.name}/schema", schema)

    def copy(self, source, dest):
        schema = {"add-copy-field": {"source": source, "dest": dest}}
        self.call("POST", f"/{self.name}/schema", schema)

    def documents(self):
        docs = self._search("-id:headrace-*")
        return {doc.pop("id"): {k: v for k, v in doc.items() if k[0] != "_"} for doc in docs}

    def write(self, id, fields):
        self.update([fields | {"id": id}])

    def remove(self, ids):
        self.update({"delete": ids})

    def drop(self):
        self.update({"delete": {"query": "*:*"}})

    def hits(self, clause):
        return [doc["id"] for doc in self._search(clause)]

    def field_count(self):
        return len(self.call("GET", f"/{self.name}/admin/luke", numTerms=0)["fields"])

    def update(self, body):
        self.call("POST", f"/{self.name}/update", body, commit=True)

    def _search(self, clause):
        search = {"query": "*:*", "filter": clause, "limit": 999}
        return self.call("POST", f"/{self.name}/select", search)["response"]["docs"]


@pytest.fixture(scope="module")
def server():
    with solr.serve() as server:
        yield server


@pytest.fixture
def store(server):
    server.add_core((core := Core(server)).name)
    yield core
    server.drop_core(core.name)


class TestSolr(EngineCases):
    def test_fields_can_be_filtered(self, bench, store):
        bench.sync([note("a", fields={"team": ["eu", "us"]}), note("b", fields={"team": 7})])
        assert [len(store.hits(f'facets:"team={value}"')) for value in ("eu", 7, 8)] == [1, 1, 0]

    def test_the_url_may_name_the_core(self, bench, store):
        bench.sync(notes(1), url=f"{store.server.url}/{store.name}/", collection=None)
        assert bench.texts() == ["text of n0"]

    def test_required_fields_must_be_mapped(self, bench, store):
        store.make_existing({"name": "due", "type": "pdate", "required": True})
        assert "requires 'due'" in bench.problem(map=MAP)
        bench.sync(notes(1, fields={"due": "2030-01-01"}), map=MAP | {"fields.due": "due"})

    @pytest.mark.parametrize("trait", [{"default": "public"}, {"required": True}, {}])
    def test_a_field_for_access_that_cannot_be_empty_is_refused(self, bench, store, trait):
        store.make_existing({"name": "readers", "type": "strings", **trait})
        if not trait:
            store.copy("auth*", "readers")
        assert "'readers'" in bench.problem(map=MAP | {"access": "readers"})

    def test_values_that_the_schema_adds_are_no_drift_and_erase_nothing(self, bench, store):
        team = {"name": "team", "type": "string", "default": "none"}
        store.make_existing(team, {"name": "words", "type": "text_general"})
        store.copy("author", "words")
        names = MAP | {"text": "words", "fields.team": "team"}
        assert "for copies of other fields" in bench.problem(map=names)
        settings = {"map": names, "access_in_place": False}
        for access in ["ann"], ["bob"]:
            bench.sync(docs := notes(1, fields={"author": "Eve"}, access=access), **settings)
            assert sorted(*bench.texts("words")) == ["Eve", "text of n0"]
            assert bench.drift(docs, **settings) == (0, 0, 0)

    def test_purging_leaves_no_document(self, bench, store):
        bench.sync(notes(2))
        hr.Ledger(bench.state).forget(job="notes", purge={"out": bench.output()})
        assert store.hits("*:*") == []

    def test_dynamic_fields_serve_without_a_change_of_schema(self, bench, store):
        names = {"text": "body_txt", "access": "acl_ss", "job": "job_s", "seal": "seal_s"}
        names |= {"fields": "fields_s", "fields.n": "n_f"}
        schema = store.call("GET", f"/{store.name}/schema")["schema"]
        bench.sync(docs := notes(2, fields={"n": 0.1 + 0.2, "set": "x"}), map=names)
        assert bench.drift(docs, map=names) == (0, 0, 0)
        assert store.call("GET", f"/{store.name}/schema")["schema"] == schema

    def test_text_that_is_not_stored_survives_a_change_of_access(self, bench, store):
        store.make_existing({"name": "words", "type": "text_general", "stored": False})
        settings = {"map": MAP | {"text": "words"}}
        assert "access_in_place = false" in bench.problem(**settings)
        for access in ["ann"], ["bob"]:
            bench.sync(docs := notes(1, access=access), access_in_place=False, **settings)
        assert store.hits("words:text") == bench.found(["bob"], map=MAP) != []
        assert bench.drift(docs, access_in_place=False, **settings) == (0, 0, 0)

    def test_errors_of_a_tolerant_chain_are_not_taken_for_success(self, bench, store):
        store.make_existing()
        tolerant = {"name": "tolerant", "class": "solr.TolerantUpdateProcessorFactory"}
        defaults = {"name": "lenient", "path": "/update", "defaults": {"processor": "tolerant"}}
        for change in {"add-updateprocessor": tolerant}, {"add-initparams": defaults}:
            store.call("POST", f"/{store.name}/config", change)
        store.update([{"id": "probe", "year": "many"}])  # answered with 200
        docs = [*notes(9), note("bad", fields={"year": "many"})]
        report = bench.sync(docs, map=MAP | {"fields.year": "year"}, ok=False)
        assert (report.added, report.failed) == (9, 1)
        assert "year" in said(report)
