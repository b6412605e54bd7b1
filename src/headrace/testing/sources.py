"""What the engine relies on in a source."""

import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pytest
from msgspec import msgpack, structs

from headrace.config.job import Job
from headrace.model import (
    Checkpoint,
    Context,
    Deletion,
    Document,
    Gone,
    Item,
    Notice,
    Output,
    Record,
    Ref,
    Source,
    Unlisted,
)
from headrace.model.fingerprint import fingerprint
from headrace.model.text import unescape


class SourceSuite:
    """Supply `make_source`, `write` and `remove`. Tests of absent abilities are skipped."""

    awkward_ids: Sequence[str] = ("x/n.txt", "y/n.txt", "a b.txt", "it's 100% #?&.txt", "日本.txt")
    """Leave out what the place cannot hold, and add what it can."""
    lag: float = 0
    """The seconds after a write until a listing shows it, with a version that can be trusted."""
    several: int = 7
    """Enough documents for a listing of more than one page."""

    @pytest.fixture
    def make_source(self) -> Callable[[], Source]:
        """Required: makes a new object on each call, all for one place that starts empty."""
        raise NotImplementedError(f"{type(self).__name__} needs a make_source fixture")

    @pytest.fixture
    def write(self) -> Callable[[str, str], object]:
        """Required: `write(id, text)` adds a document to the place, or overwrites it."""
        raise NotImplementedError(f"{type(self).__name__} needs a write fixture")

    @pytest.fixture
    def remove(self) -> Callable[[str], object]:
        """Required: `remove(id)` deletes a document from the place."""
        raise NotImplementedError(f"{type(self).__name__} needs a remove fixture")

    @pytest.fixture
    def place(
        self,
        make_source: Callable[[], Source],
        write: Callable[[str, str], object],
        remove: Callable[[str], object],
        tmp_path: Path,
    ) -> "Place":
        return Place(make_source, write, remove, tmp_path / "state", self.lag)

    def test_additions_are_listed_once_and_fetched(self, place: "Place") -> None:
        place.change(texts := self._numbered())
        place.assert_holds(texts)

    def test_awkward_ids(self, place: "Place") -> None:
        place.change(texts := {id: f"text {n}." for n, id in enumerate(self.awkward_ids)})
        place.assert_holds(texts)

    def test_deletions_leave_the_listing(self, place: "Place") -> None:
        place.change({"a.txt": "one", "b.txt": "two"})
        place.change({"b.txt": None})
        assert "b.txt" not in place.listing()
        place.assert_holds({"a.txt": "one"})

    def test_an_edit_changes_the_version(self, place: "Place") -> None:
        place.change({"a.txt": "one"})
        before = place.listing()["a.txt"].version
        place.change({"a.txt": "two"})  # of the same size, and most likely in the same second
        assert not _trusted(before) or place.listing()["a.txt"].version != before
        place.assert_holds({"a.txt": "two"})

    def test_versions_are_stable(self, place: "Place") -> None:
        place.change({"a.txt": "one"})
        if not _trusted(version := place.listing()["a.txt"].version):
            pytest.skip("it gives no versions")
        place.change({"b.txt": "two"})
        listed = place.listing()["a.txt"]
        assert listed.version == version
        with place.opened() as source:
            assert _parts(source, listed)[0].version in (None, version)

    def test_the_fingerprint_is_stable(self, place: "Place") -> None:
        before = fingerprint(place.make().fingerprint())
        place.change({"a.txt": "one"})
        with place.opened() as source:
            list(source.scan(None))
            assert fingerprint(source.fingerprint()) == before

    def test_fetching_a_deleted_document_raises_gone(self, place: "Place") -> None:
        place.needs("fetch")
        place.change({"a.txt": "one", "b.txt": "two"})
        version = place.listing()["b.txt"].version
        place.change({"b.txt": None})
        with place.opened() as source, pytest.raises(Gone):
            _parts(source, Ref("b.txt", version))

    def test_an_id_is_enough_to_fetch(self, place: "Place") -> None:
        """A failed document may be tried again without a listing."""
        place.needs("fetch")
        place.change({"a.txt": "one"})
        with place.opened() as source:
            assert "one" in _text(_parts(source, Ref("a.txt")))

    def test_describe_keeps_the_id_and_the_version(self, place: "Place") -> None:
        place.needs("describe")
        place.change({"a.txt": "one"})
        version = place.listing()["a.txt"].version
        with place.opened() as source:
            described = source.describe(Ref("a.txt", version))
        assert (described.id, described.version) == ("a.txt", version)

    def test_exists(self, place: "Place") -> None:
        place.needs("exists")
        place.change({"a.txt": "one", "b.txt": "two"})
        place.change({"b.txt": None})
        with place.opened() as source:
            answers = [source.exists(Ref(id)) for id in ("a.txt", "b.txt", "never.txt")]
        assert answers == [True, False, False]

    def test_concurrent_fetches(self, place: "Place") -> None:
        place.needs("fetch")
        if (threads := place.make().concurrency) == 1:
            pytest.skip("it fetches one document at a time")
        place.change(texts := self._numbered())
        with place.opened() as source, ThreadPoolExecutor(threads) as pool:
            fetched = pool.map(lambda id: _text(_parts(source, Ref(id))), texts)
            assert all(text in got for text, got in zip(texts.values(), fetched, strict=True))

    def test_a_portable_source_survives_pickling(self, place: "Place") -> None:
        if not place.make().portable:
            pytest.skip("it is not portable")
        place.change({"a.txt": "one"})
        with place.opened() as source:
            listed = _found(source, source.scan(None))["a.txt"]
            with closing(pickle.loads(pickle.dumps(source))) as copy:
                assert "one" in _text(_parts(copy, listed))

    def test_a_scan_resumes_from_each_checkpoint(self, place: "Place") -> None:
        place.change(self._numbered())
        with place.opened() as source:
            items = list(source.scan(None))
        checkpoints = {n: item for n, item in enumerate(items) if isinstance(item, Checkpoint)}
        if not checkpoints:
            pytest.skip("it yields no checkpoints")
        for position, checkpoint in checkpoints.items():
            with place.opened() as source:
                resumed = _found(source, source.scan(_stored(checkpoint.value)))
                assert resumed.keys() >= _found(source, items[position:]).keys()

    def test_the_feed_tells_of_every_change(self, place: "Place") -> None:
        place.needs("changes")
        place.change({"edited.txt": "one", "gone.txt": "two"})
        with place.opened() as source:
            cursor = _stored(source.cursor())
        rounds: list[dict[str, str | None]] = [
            {"edited.txt": "three", "gone.txt": None, "new.txt": "four"},
            {"later.txt": "five"},
        ]
        for changes in rounds:
            place.change(changes)
            with place.opened() as source:
                items = list(source.changes(cursor))
                told = _told(source, items)
            assert told.keys() >= changes.keys()
            for id, text in changes.items():
                assert told[id] is None if text is None else text in (told[id] or "")
            cursors = [item.value for item in items if isinstance(item, Checkpoint)]
            assert cursors, "a feed yields a Checkpoint, or else it never moves on"
            cursor = _stored(cursors[-1])

    def test_a_whole_sync(self, place: "Place") -> None:
        output = _Texts()

        def sync() -> int:
            job = Job("conformance", place.make(), steps=[_as_text], outputs=[output])
            report = job.sync(place.state)
            assert report.ok, report
            return report.added + report.updated + report.deleted

        place.change({"same.txt": "one", "edited.txt": "two", "gone.txt": "three"})
        sync()
        assert "three" in output.text("gone.txt")
        place.change({"edited.txt": "2nd", "gone.txt": None, "new.txt": "four"})
        sync()
        for id, text in ("same.txt", "one"), ("edited.txt", "2nd"), ("new.txt", "four"):
            assert text in output.text(id)
        assert not output.text("gone.txt")
        assert sync() == 0

    def _numbered(self) -> dict[str, str]:
        return {f"n{n}.txt": f"text {n}." for n in range(self.several)}


class Place:
    """Every look goes through a newly opened source, as each sync does."""

    def __init__(
        self,
        make: Callable[[], Source],
        write: Callable[[str, str], object],
        remove: Callable[[str], object],
        state: Path,
        lag: float,
    ) -> None:
        self.make, self.state = make, state
        self._write, self._remove, self._lag = write, remove, lag

    def needs(self, method: str) -> None:
        if not self.make().offers(method):
            pytest.skip(f"it has no {method} method")

    def change(self, texts: Mapping[str, str | None]) -> None:
        """None removes a document."""
        for id, text in texts.items():
            if text is None:
                self._remove(id)
            else:
                self._write(id, text)
        time.sleep(self._lag)

    @contextmanager
    def opened(self) -> Iterator[Source]:
        source = self.make()
        source.open(Context("conformance", self.state))
        with closing(source):
            yield source

    def listing(self) -> dict[str, "_Listed"]:
        with self.opened() as source:
            return _found(source, source.scan(None))

    def assert_holds(self, texts: Mapping[str, str]) -> None:
        """The source may wrap a text, and may list further documents such as folders."""
        with self.opened() as source:
            found = _found(source, source.scan(None))
            assert found.keys() >= texts.keys()
            for id, text in texts.items():
                assert text in _text(_parts(source, found[id]))


class _Listed(Ref):
    parts: list[Document] | None = None
    """Set if the listing brought them along."""


def _found(source: Source, items: Iterable[Item]) -> dict[str, _Listed]:
    """The documents of a listing, and all that they lead to."""
    found: dict[str, _Listed] = {}
    for item in items:
        assert not isinstance(item, Unlisted)
        if not isinstance(item, Checkpoint | Deletion | Notice):
            listed = _listed(item)
            assert listed.id not in found, "it is listed twice"
            found[listed.id] = listed
    waiting = list(found.values())
    while waiting:
        for doc in _parts(source, waiting.pop()):
            for child in doc.children:
                if child.id not in found:
                    waiting.append(found.setdefault(child.id, _listed(child)))
    return found


def _told(source: Source, items: Iterable[Item]) -> dict[str, str | None]:
    """A feed's last word on each document: its text, or None if it is gone."""
    told: dict[str, str | None] = {}
    for item in items:
        if isinstance(item, Deletion):
            told[item.id] = None
        elif not isinstance(item, Checkpoint | Unlisted | Notice):
            listed = _listed(item)
            try:
                told[listed.id] = _text(_parts(source, listed))
            except Gone:
                told[listed.id] = None
    return told


def _listed(item: Ref | Document | list[Document]) -> _Listed:
    if isinstance(item, Ref):
        return _Listed(**structs.asdict(item))
    parts = item if isinstance(item, list) else [item]
    assert parts and all(isinstance(part, Document) for part in parts)
    return _Listed(parts[0].id, parts[0].version, parts=[part.replace() for part in parts])


def _parts(source: Source, ref: Ref) -> list[Document]:
    if isinstance(ref, _Listed) and ref.parts:
        return ref.parts
    fetched = source.fetch(ref)
    parts = [fetched] if isinstance(fetched, Document) else list(fetched)
    assert parts and all(part.id == ref.id for part in parts)
    return parts


def _text(parts: Iterable[Document]) -> str:
    return "".join(doc.text + doc.read().decode(errors="replace") for doc in parts)


def _as_text(doc: Document) -> Document:
    return doc.replace(text=_text([doc]))


def _trusted(version: object) -> bool:
    return version not in (None, "")


def _stored(value: Any) -> Any:
    """A checkpoint or a cursor, as it comes back from the ledger."""
    return msgpack.decode(msgpack.encode(value))


class _Texts(Output):
    def __init__(self) -> None:
        self._records: dict[str, Record] = {}

    def put(self, records: Sequence[Record]) -> None:
        self._records |= {record.key: record for record in records}

    def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._records.pop(key, None)

    def text(self, id: str) -> str:
        return "".join(r.text for r in self._records.values() if unescape(r.id) == id)
