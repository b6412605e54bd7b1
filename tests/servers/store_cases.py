"""What every output to a server must get right, beyond the conformance suite.

A test file subclasses `StoreCases`, and gives it a `store` fixture: a `Store` for a target that no
other test uses.
"""

import signal
import threading
from datetime import UTC, datetime, timedelta, timezone

import pytest

import headrace as hr
from headrace.config.check import check
from headrace.config.plugins import make_output
from headrace.testing import OutputSuite
from servers.relay import Relay

MAP = {"text": "body", "access": "acl", "fields.author": "author"}
TYPED = {"fields.year": "year", "fields.published": "published"}
TOKENS = (
    *("ann", "Ann", "ann ", " ann", "ann smith", "corp:ann", "CORP\\ann", "ann,bob", "ann\\"),
    *('a"b', "a'b", "*", "a*", "${x}", "{!x}", "%41nn", "caf\u00e9", "cafe\u0301", "cafe", "日本"),
    *("7", "007", "7.0", "true", "NULL", "x" * 600, "x" * 600 + "y", "é" * 300),
    *("ann\tbob", "ann\nbob"),
)


class Store:
    """One target in a running server, handled through the server's own API."""

    server = None
    """The `harness.Server`."""
    text = "text"
    """The field that holds the text when there is no `map`."""
    refusal = ("year", "year")
    """A mapped field that takes no words, and a part of the reason given. None if it has none."""

    def settings(self, port=None):
        """The output's table. With a port, it reaches the server through that one."""
        raise NotImplementedError

    def make_existing(self):
        """Somebody else's schema: `body`, `acl`, `author`, `year`, `published` and `embedding`."""
        raise NotImplementedError

    def documents(self):
        """All that it holds but for Headrace's notes, as the fields of each of the server's ids."""
        raise NotImplementedError

    def write(self, id, fields):
        """Add or replace a document. The fields are such as `documents` gives."""
        raise NotImplementedError

    def remove(self, ids):
        raise NotImplementedError

    def drop(self):
        """Drop it and make it again, empty, as an operator would."""
        raise NotImplementedError

    def hits(self, clause):
        """The ids that a search finds through an access filter."""
        raise NotImplementedError

    def field_count(self):
        raise NotImplementedError


class Notes(hr.Source):
    """Lists the documents that it is given, whose access may change without their text."""

    version = 1

    def __init__(self, docs):
        self.docs = {doc.id: doc for doc in docs}

    def scan(self, checkpoint):
        for doc in self.docs.values():
            yield hr.Ref(doc.id, version=f"{doc.text}{doc.fields}{doc.vector}", access=doc.access)

    def fetch(self, ref):
        return self.docs[ref.id].replace()


def notes(count, **attributes):
    return [note(f"n{number}", **attributes) for number in range(count)]


def note(id, text=None, access=("ann",), **attributes):
    return hr.Document(id, text or f"text of {id}", access=list(access), **attributes)


class Bench:
    """Jobs that write to the store, with one ledger."""

    def __init__(self, store, state):
        self.store, self.state = store, state

    def output(self, port=None, **settings):
        return make_output(self.store.settings(port) | settings).named("out")

    def job(self, docs, output=None, *, key=None, name="notes", patience=30, **settings):
        branch = hr.Branch(output or self.output(**settings), key=key)
        retries = hr.Retries(backoff=0.05, patience=patience)
        return hr.Job(name, Notes(docs), steps=[], outputs=[branch], retries=retries)

    def sync(self, docs, output=None, *, ok=True, **settings):
        report = self.job(docs, output, **settings).sync(self.state)
        assert report.ok == ok, report
        return report

    def drift(self, docs, *, repair=False, **settings):
        [drift] = self.job(docs, **settings).verify(self.state, repair=repair)
        assert not drift.problem and not drift.unconfirmed, drift
        return drift.missing, drift.different, drift.extra

    def problem(self, **settings):
        """What `headrace check` says of the output."""
        return list(check(self.job([], **settings), self.state))[-1].problem

    def found(self, tokens, **settings):
        return sorted(self.store.hits(self.output(**settings).access_filter(tokens)))

    def texts(self, field=None):
        return sorted(doc[field or self.store.text] for doc in self.store.documents().values())


def said(report):
    return str(report.to_dict())


class StoreCases(OutputSuite):
    @pytest.fixture
    def bench(self, store, tmp_path):
        return Bench(store, tmp_path / "state")

    @pytest.fixture
    def make_output(self, bench):
        return bench.output

    @pytest.fixture
    def drop_target(self, store):
        return store.drop

    def test_a_sync_without_changes_sends_no_record(self, bench, store):
        docs = notes(100, text="word " * 4000)
        with Relay(store.server.port) as relay:
            bench.sync(docs, port=relay.port)
            first = relay.sent
            assert bench.sync(docs, port=relay.port).unchanged == 100
            assert relay.sent - first < 10_000 < 100 * 20_000 < first

    def test_drift_is_counted_and_mended(self, bench, store):
        bench.sync(docs := notes(30))
        before = store.documents()
        *lost, altered, copied = list(before)[:12]
        store.remove(lost)
        store.write(altered, before[altered] | {store.text: "tampered"})
        store.write("00000000-0000-4000-8000-000000000001", before[copied])
        assert bench.drift(docs) == (10, 1, 1)
        bench.drift(docs, repair=True)
        assert bench.drift(docs) == (0, 0, 0)
        assert store.documents() == before

    def test_a_store_emptied_of_the_jobs_records_is_filled_again(self, bench, store):
        bench.sync(notes(3))
        bench.sync(docs := notes(3, access=["bob"]))
        ours = list(store.documents())
        bench.sync(other := [note("other")], name="other")
        store.remove(ours)
        bench.sync(docs)
        assert len(bench.found(["bob"])) == 3
        assert (bench.sync(docs).fetched, bench.sync(other, name="other").fetched) == (0, 0)

    def test_a_widened_access_is_drift(self, bench, store):
        bench.sync(docs := notes(1))
        [(id, stored)] = store.documents().items()
        store.write(id, stored | {"access": ["ann", "public"]})
        assert bench.drift(docs, repair=True) == (0, 1, 0)
        assert bench.found(["public"]) == []

    def test_many_field_names_leave_the_schema_bounded(self, bench, store):
        docs = [note(f"n{n}", fields={f"name{n}": n}) for n in range(1500)]
        assert bench.sync(docs).added == 1500
        assert store.field_count() < 50
        assert bench.drift(docs) == (0, 0, 0)

    def test_fields_of_any_shape_are_taken(self, bench):
        values = [1, "one", 1.5, 0.1 + 0.2, 2**62, True, None, "", [], [1, "a", None], "é" * 40_000]
        values += [{"set": 1}, [{"a": 1}, {"a": {"b": 2}}], {}, datetime.now(UTC), [[1], [2]]]
        docs = [note(f"v{n}", fields={"f": value}) for n, value in enumerate(values)]
        names = ["", ".", "a.b", "a..b", ".a", "_id", "a b", "_geo", "日本", "x" * 300]
        docs += [note(f"n{n}", fields={name: "x", "a": 1}) for n, name in enumerate(names)]
        bench.sync(docs)
        assert bench.drift(docs) == (0, 0, 0)

    def test_the_filter_admits_exactly_the_permitted(self, bench, store):
        docs = [note(f"n{n}", f"text {n}", [token]) for n, token in enumerate(TOKENS)]
        docs += [note("closed", "closed", []), note("both", "both", ["bob", "eve"])]
        bench.sync(docs)
        id_of = {doc[store.text]: id for id, doc in store.documents().items()}
        for n, token in enumerate(TOKENS):
            assert bench.found([token]) == [id_of[f"text {n}"]], token
        assert bench.found([]) == bench.found(["nobody", "x" * 200]) == []
        crowd = [*(f"group:{n}" for n in range(10_000)), "eve", *TOKENS]
        assert bench.found(crowd) == sorted(set(id_of.values()) - {id_of["closed"]})
        assert bench.drift(docs) == (0, 0, 0)

    def test_a_revoked_reader_finds_nothing_and_no_text_is_sent(self, bench, store):
        vector = self.dimensions and [1.0, 2.0, 3.0, 4.0]
        bench.sync(notes(20, text="word " * 4000, access=["ann", "bob"], vector=vector))
        for access in ["bob"], []:
            docs = notes(20, text="word " * 4000, access=access, vector=vector)
            with Relay(store.server.port) as relay:
                bench.sync(docs, port=relay.port)
                assert relay.sent < 20_000
            assert (bench.found(["ann"]), len(bench.found(["bob"]))) == ([], 20 * len(access))
            assert bench.drift(docs) == (0, 0, 0)

    def test_long_and_odd_keys(self, bench, store):
        urls = ["https://a.test/" + "é" * 5000, "https://a.test/" + "é" * 5000 + "x", "a,b", "a\\"]
        urls += ["${x}", "12", "A", "a", " a", "2" * 30, 'a"b']
        docs = [note(f"n{n}", url=url) for n, url in enumerate(urls)]
        bench.sync(docs, key="{url}")
        for doc in docs:
            doc.access = ["bob"]
        bench.sync(docs, key="{url}")
        assert bench.drift(docs, key="{url}") == (0, 0, 0)
        assert len(bench.found(["bob"])) == len(urls)
        bench.sync(docs[-1:], key="{url}")
        assert bench.texts() == [docs[-1].text]

    def test_an_existing_schema_is_filled_through_map(self, bench, store):
        store.make_existing()
        dates = [datetime(2024, 5, 1, 9, 30, 0, 123456, timezone(timedelta(hours=2))), "2024-05-01"]
        docs = [
            note(str(n), fields={"author": "Ann", "year": year, "published": date, "other": 1})
            for n, (year, date) in enumerate(zip([2024, "2023"], dates, strict=True))
        ] + [note("2")]
        settings = {"key": "{id}", "map": MAP | TYPED}
        assert bench.problem(**settings) is None
        bench.sync(docs, **settings)
        stored = store.documents()["0"]
        assert (stored["body"], stored["acl"], stored["author"]) == ("text of 0", ["ann"], "Ann")
        assert not stored.keys() & {"text", "title", "fields", "other"}
        docs[1].access = ["bob"]
        bench.sync(docs, **settings)
        assert bench.found(["ann"], map=MAP) == ["0", "2"]
        assert bench.drift(docs, **settings) == (0, 0, 0)
        store.write("0", stored | {"author": "Eve"})
        assert bench.drift(docs, repair=True, **settings) == (0, 1, 0)
        assert store.documents()["0"] == stored

    def test_an_unmapped_access_is_kept_all_the_same(self, bench, store):
        store.make_existing()
        settings = {"map": {"text": "body"}}
        bench.sync([note("1"), note("2", access=["bob"])], key="{id}", **settings)
        assert bench.found(["bob"], **settings) == ["2"]

    def test_other_peoples_records_are_never_touched(self, bench, store):
        store.make_existing()
        for id in "12":
            store.write(id, {"body": f"theirs {id}", "acl": ["eve"]})
        theirs, settings = store.documents(), {"key": "{id}", "map": MAP}
        for access in ["ann"], ["bob"]:
            docs = [note(id, access=access) for id in "23"]
            assert "overwrite = true" in said(bench.sync(docs, ok=False, **settings))
        bench.sync(docs := [note("3"), note("4")], **settings)
        assert bench.drift(docs, repair=True, **settings) == (0, 0, 0)
        assert {id: doc for id, doc in store.documents().items() if id in "12"} == theirs
        bench.sync([note("2"), note("3")], overwrite=True, **settings)
        assert bench.texts("body") == ["text of 2", "text of 3", "theirs 1"]

    def test_a_refused_record_is_named_and_harms_no_other(self, bench, store):
        if not store.refusal:
            pytest.skip("its fields have no types")
        store.make_existing()
        field, reason = store.refusal
        docs, settings = notes(10), {"map": MAP | {"fields.number": field}}
        docs[6].fields["number"] = "many"
        report = bench.sync(docs, ok=False, **settings)
        assert (report.added, report.failed) == (9, 1)
        assert "n6" in said(report) and reason in said(report)
        docs[6].fields["number"] = 6
        assert bench.sync(docs, **settings).unchanged == 9
        assert len(store.documents()) == 10

    def test_check_names_a_field_that_the_schema_lacks(self, bench, store):
        if not store.refusal:
            pytest.skip("it takes any field")
        store.make_existing()
        assert "did you mean 'author'?" in bench.problem(map=MAP | {"fields.author": "autor"})
        assert "'body'" in bench.problem(map={"access": "body"})

    def test_a_changed_embedding_size_leaves_the_old_vectors_serving(self, bench, store):
        if not self.dimensions:
            pytest.skip("it keeps no vectors")
        bench.sync(notes(30, vector=[1.0, 2.0, 3.0, 4.0]))
        before = store.documents()
        docs, output = notes(30, vector=[1.0] * 8), bench.output()
        report = bench.sync(docs, ok=False)
        [message] = report.problems
        assert "4 numbers" in message and "to a new name" in message
        assert store.documents() == before
        output.batch_records, docs[-2].access = 5, []
        bench.sync(docs[:-1], output, ok=False)
        assert (len(bench.found(["ann"])), len(store.documents())) == (28, 29)

    def test_one_vector_of_another_size_fails_alone(self, bench):
        if not self.dimensions:
            pytest.skip("it keeps no vectors")
        docs = [*notes(5, vector=[1.0, 2.0, 3.0, 4.0]), note("odd", vector=[1.0])]
        report = bench.sync(docs, ok=False)
        assert (report.added, report.failed) == (5, 1)

    def test_mapped_vectors_are_verified(self, bench, store):
        if not self.dimensions:
            pytest.skip("it keeps no vectors")
        store.make_existing()
        settings = {"key": "{id}", "map": MAP | {"vector": "embedding"}}
        bench.sync(docs := [note("1", vector=[0.1, 0.2, 0.3, 0.4]), note("2")], **settings)
        assert bench.drift(docs, **settings) == (0, 0, 0)
        store.write("1", store.documents()["1"] | {"embedding": [0.4, 0.3, 0.2, 0.1]})
        assert bench.drift(docs, **settings) == (0, 1, 0)

    def test_a_crash_of_the_server_in_mid_sync_loses_nothing(self, bench, store):
        output, restart = bench.output(), threading.Thread(target=store.server.start)
        output.batch_records, put, calls = 50, output.put, []

        def crashing(records):
            calls.append(len(records))
            if len(calls) == 3:
                store.server.stop(signal.SIGKILL)
                restart.start()
            return put(records)

        output.put = crashing
        try:
            assert bench.sync(docs := notes(300), output, patience=300).added == 300
        finally:
            restart.join()
        assert bench.texts() == sorted(doc.text for doc in docs)
        assert bench.drift(docs) == (0, 0, 0)
