"""What the engine relies on in an output."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest
from msgspec import json

from headrace.config.job import Job
from headrace.model import Context, Document, Output, Record, Source
from headrace.model.access import tokens
from headrace.model.fingerprint import fingerprint
from headrace.model.record import default_key
from headrace.model.text import escape

ReadBack = Callable[[str], Iterable[Record]]

_JOB = "conformance"
_AWKWARD = (
    "a/b c.txt",
    "A/B C.TXT",
    "../up",
    'it\'s "quoted"; -- 100% _ * ? #&=',
    "back\\slash",
    "line\nbreak\ttab\x1b",
    " padded ",
    "caf\u00e9",
    "cafe\u0301",
    "日本語 🙂",
    "007",
    "7",
)


class OutputSuite:
    """Supply `make_output`. Tests of abilities that the output lacks are skipped."""

    shares_ids = True
    """Two jobs may each have a document of the same id there."""

    dimensions: int | None = 4
    """The size of the vectors that the target takes. None if it keeps none."""

    @pytest.fixture
    def make_output(self) -> Callable[[], Output]:
        """Required: makes a new object on each call, all for one target that starts empty."""
        raise NotImplementedError(f"{type(self).__name__} needs a make_output fixture")

    @pytest.fixture
    def read_back(self) -> ReadBack | None:
        """For an output without `records`: gives the records that the target holds of a job."""
        return None

    @pytest.fixture
    def drop_target(self) -> Callable[[], object] | None:
        """Optional: destroys the target, as an operator might."""
        return None

    @pytest.fixture
    def target(
        self, make_output: Callable[[], Output], read_back: ReadBack | None, tmp_path: Path
    ) -> "Target":
        return Target(make_output, read_back, tmp_path / "state")

    def test_opening_creates_nothing(self, target: "Target", tmp_path: Path) -> None:
        before = sorted(tmp_path.rglob("*"))
        with target.opened(dry_run=True) as output:
            assert not output.offers("identity") or output.identity() is None
            assert not output.offers("records") or not list(output.records())
        assert sorted(tmp_path.rglob("*")) == before

    def test_fingerprint_and_target_are_stable(self, target: "Target") -> None:
        with target.opened() as used:
            seen = fingerprint(used.fingerprint()), used.target()
        fresh = target.make()
        assert (fingerprint(fresh.fingerprint()), fresh.target()) == seen

    def test_committed_records_are_there_after_reopening(self, target: "Target") -> None:
        fields = {
            "team": "eu",
            "tags": ["b", "a"],
            "pages": 3,
            "ratio": 0.5,
            "draft": False,
            "modified": datetime(2024, 5, 1, 9, 30, tzinfo=UTC),
        }
        full = Document("full", "Text", "Title", "https://example.com/a", fields=fields)
        full.access = ["ann", "group:eu"]
        records = target.records(full, Document("empty"), Document("full", "More", part="2"))
        target.put(records)
        target.assert_holds(records)

    def test_vectors_come_back(self, target: "Target") -> None:
        if self.dimensions is None:
            pytest.skip("it keeps no vectors")
        vector = [(n + 1) / 4 for n in range(self.dimensions)]
        target.put(records := target.records(Document("a", "text", vector=vector)))
        target.assert_holds(records)

    def test_awkward_ids_and_text(self, target: "Target") -> None:
        docs = [Document(name, name, name, part=name, fields={"f": name}) for name in _AWKWARD]
        docs += [Document("nul\0"), Document("latin\udce9"), Document("x" * 3000, "word " * 50_000)]
        target.put(records := target.records(*docs))
        target.assert_holds(records)
        target.delete([record.key for record in records])
        target.assert_holds([])

    def test_awkward_keys(self, target: "Target") -> None:
        """A key template makes keys of ids and URLs."""
        records = target.records(*(Document(name, "text") for name in _AWKWARD))
        for record in records:
            record.key = record.id
        target.put(records)
        target.delete([record.key for record in records[::2]])
        target.assert_holds(records[1::2])

    def test_put_replaces_the_whole_record(self, target: "Target") -> None:
        old = Document("a", "old", "Old", "https://example.com/a", fields={"x": 1, "y": [1, 2]})
        old.access, old.vector = ["ann"], [0.5] * self.dimensions if self.dimensions else None
        target.put(target.records(old))
        target.put(new := target.records(Document("a", "new", fields={"y": [3]})))
        target.assert_holds(new)

    def test_calls_may_be_repeated(self, target: "Target") -> None:
        kept, gone = target.records(Document("kept", "one"), Document("gone", "two"))
        for _ in range(2):
            target.put([kept, gone])
        for _ in range(2):
            target.delete([gone.key])
        target.assert_holds([kept])

    def test_deleting_a_missing_key_is_no_error(self, target: "Target") -> None:
        kept, absent = target.records(Document("kept", "one"), Document("absent"))
        target.delete([absent.key])  # before the target exists
        target.put([kept])
        target.delete([absent.key])
        target.assert_holds([kept])

    def test_a_deleted_record_can_come_back(self, target: "Target") -> None:
        records = target.records(Document("a", "text"))
        with target.opened() as output:
            _accepted(output, output.put(records))
            _accepted(output, output.delete([records[0].key]))
            _accepted(output, output.put(records))
        target.assert_holds(records)

    def test_a_full_batch(self, target: "Target") -> None:
        count = target.make().batch_records
        records = target.records(*(Document(f"n{n}", f"text {n}") for n in range(count)))
        target.put(records)
        target.assert_holds(records)
        target.delete([record.key for record in records])
        target.assert_holds([])

    def test_set_access_changes_nothing_else(self, target: "Target") -> None:
        target.needs("set_access")
        docs = [Document(id, "text", fields={"x": 1}, access=["ann"]) for id in "abcd"]
        opened, closed, untouched, absent = target.records(*docs)
        target.put([opened, closed, untouched])
        opened.access, closed.access = ("bob", "public"), ()
        with target.opened() as output:
            changes = {record.key: record.access for record in (opened, closed, absent)}
            _accepted(output, output.set_access(changes))
        target.assert_holds([opened, closed, untouched])

    def test_two_jobs_side_by_side(self, target: "Target") -> None:
        ours = target.records(Document("a", "ours"))
        theirs = target.records(Document("a" if self.shares_ids else "b", "theirs"), job="other")
        target.put(ours)
        target.put(theirs, job="other")
        target.assert_holds(ours)
        target.delete([ours[0].key])
        target.assert_holds([])
        target.assert_holds(theirs, job="other")

    def test_identity_is_kept_for_each_job(self, target: "Target") -> None:
        target.needs("identity")
        for job, identity in (_JOB, "old"), (_JOB, '{"a": "1"}'), ("other", "theirs"):
            with target.opened(job) as output:
                output.set_identity(identity)
        target.put(target.records(Document("a", "text")))
        for job, expected in (_JOB, '{"a": "1"}'), ("other", "theirs"), ("third", None):
            with target.opened(job) as output:
                assert output.identity() == expected

    def test_a_dropped_target_is_filled_again(
        self, target: "Target", drop_target: Callable[[], object] | None
    ) -> None:
        target.needs("identity")
        if drop_target is None:
            pytest.skip("the suite has no drop_target fixture")
        assert target.job({"a": "one"}).sync(target.state).ok
        drop_target()
        assert target.job({"a": "one"}).sync(target.state).ok
        assert [record.id for record in target.read()] == ["a"]

    def test_optimise_keeps_the_records(self, target: "Target") -> None:
        target.needs("optimise")
        target.put(records := target.records(Document("a", "one"), Document("b", "two")))
        target.delete([records[1].key])
        with target.opened() as output:
            output.optimise()
        target.assert_holds(records[:1])

    def test_a_whole_sync(self, target: "Target") -> None:
        first = target.job({"same": "one", "edited": "two", "gone": "three"}).sync(target.state)
        assert (first.added, first.ok) == (3, True), first
        job = target.job({"same": "one", "edited": "2", "new": "four"})
        second, third = job.sync(target.state), job.sync(target.state)
        assert (second.added, second.updated, second.deleted, second.ok) == (1, 1, 1, True), second
        assert (third.unchanged, third.ok) == (3, True), third
        if target.make().offers("records"):
            assert [drift for drift in job.verify(target.state) if not drift.ok] == []
        assert sorted(record.id for record in target.read()) == ["edited", "new", "same"]


class Target:
    """Every call goes through a newly opened output, so only what is durable counts."""

    def __init__(self, make: Callable[[], Output], read_back: ReadBack | None, state: Path) -> None:
        self.make, self.state, self._read_back = make, state, read_back
        self._packer = make().packer

    def needs(self, method: str) -> None:
        if not self.make().offers(method):
            pytest.skip(f"it has no {method} method")

    @contextmanager
    def opened(self, job: str = _JOB, *, dry_run: bool = False) -> Iterator[Output]:
        output = self.make()
        output.open(Context(job, self.state, dry_run=dry_run))
        with closing(output):
            yield output

    def job(self, texts: Mapping[str, str]) -> Job:
        return Job(_JOB, _Texts(texts), steps=[], outputs=[self.make()], access="public")

    def records(self, *docs: Document, job: str = _JOB) -> list[Record]:
        return [self._record(doc, job) for doc in docs]

    def put(self, records: Sequence[Record], job: str = _JOB) -> None:
        with self.opened(job) as output:
            _accepted(output, output.put(records))

    def delete(self, keys: Sequence[str]) -> None:
        with self.opened() as output:
            _accepted(output, output.delete(keys))

    def read(self, job: str = _JOB) -> list[Record]:
        if self._read_back:
            return list(self._read_back(job))
        with self.opened(job, dry_run=True) as output:
            if not output.offers("records"):
                pytest.skip("it has no records method, and the suite no read_back fixture")
            return list(output.records())

    def assert_holds(self, records: Sequence[Record], job: str = _JOB) -> None:
        held = self.read(job)
        assert sorted(record.key for record in held) == sorted(record.key for record in records)
        found = {record.key: record for record in held}
        for record in records:
            assert self._facts(found[record.key]) == self._facts(record)

    def _record(self, doc: Document, job: str) -> Record:
        id, part = escape(doc.id), escape(doc.part)
        record = Record(default_key(job, id, part), job, id, part, access=tokens(doc.access or ()))
        if self._packer:
            record.payload = self._packer(doc)
            record.digest = record.payload.digest
        else:
            record.url, record.title, record.text = doc.url, doc.title, doc.text
            record.fields, record.vector = doc.fields, doc.vector
            record.digest = record.checksum()
        return record

    def _facts(self, record: Record) -> dict[str, Any]:
        facts = {name: getattr(record, name) for name in ("job", "id", "part", "digest")}
        facts["access"] = tokens(record.access)
        if not self._packer:  # or else the digest stands for the content
            facts |= {name: getattr(record, name) for name in ("url", "title", "text")}
            facts["fields"] = json.decode(json.encode(record.fields))
            facts["checksum"] = record.checksum()
        return facts


class _Texts(Source):
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts

    def scan(self, checkpoint: None) -> Iterator[Document]:
        return (Document(id, text, version=text) for id, text in self._texts.items())


def _accepted(output: Output, rejections: object) -> None:
    assert not rejections
    output.commit()
