"""Listings, whole documents, graphs and change feeds."""

import threading
from datetime import datetime

import pytest
from engine.fakes import Feed, Memory, Notes, Only, Plain, Tag, counts, job, numbered

import headrace as hr


class Listed(hr.Source):
    """Yields whatever is in `items`."""

    def __init__(self, *items):
        self.items = list(items)

    def fingerprint(self):
        return "listed"

    def scan(self, checkpoint):
        return self.items


class Paged(Notes):
    """Three to a page, and the connection drops before `breaks_at`."""

    breaks_at = None

    def scan(self, checkpoint):
        place = checkpoint or {"next": 0}
        self.began_at = [*getattr(self, "began_at", []), place["next"]]
        for id in list(self.docs)[place["next"] :]:
            if id == self.breaks_at:
                raise ConnectionError("dropped")
            yield self.ref(id)
            place["next"] += 1  # one object all along
            if place["next"] % 3 == 0:
                yield hr.Checkpoint(place)


def test_an_unchanged_document_costs_nothing(tmp_path):
    notes, out = Notes(numbered(2500)), Memory()
    assert counts(job(notes, out).sync(tmp_path)) == {"added": 2500}
    out.took()
    notes.write("n1234", "new")
    report = job(notes, out).sync(tmp_path)
    assert (counts(report), report.fetched) == ({"updated": 1, "unchanged": 2499}, 1)
    assert out.took() == [("put", "n1234")]


def test_versions_are_compared_for_equality_not_order(tmp_path):
    notes, out = Notes(), Memory()
    for version in (11, 10, "2010-01-01", 11):
        notes.write("a", str(version), version=version)
        job(notes, out).sync(tmp_path)
        assert out.texts() == {"a": str(version)}


def test_the_version_recorded_is_the_one_that_the_fetch_saw(tmp_path):
    class Racing(Notes):
        def ref(self, id):
            return hr.Ref(id, 1)

    notes, out = Racing(), Memory()
    for version in (2, 1):
        notes.write("a", f"version {version}", version=version)
        job(notes, out).sync(tmp_path)
    assert out.texts() == {"a": "version 1"}


def test_without_a_version_the_content_decides(tmp_path):
    source, out, tag = Listed(hr.Document("a", "A"), hr.Document("b", "B")), Memory(), Tag()
    job(source, out, steps=[tag]).sync(tmp_path)
    source.items[1].text = "changed"
    assert counts(job(source, out, steps=[tag]).sync(tmp_path)) == {"updated": 1, "unchanged": 1}
    assert sorted(tag.seen) == ["A", "B", "changed"]


def test_a_scan_yields_parts_as_a_list(tmp_path):
    parts, out = [hr.Document("a", "body"), hr.Document("a", "file", part="1")], Memory()
    assert counts(job(Listed(parts), out).sync(tmp_path)) == {"added": 1}
    assert out.texts() == {"a": "body", "a#1": "file"}
    assert "as a list" in job(Listed(*parts), out).sync(tmp_path).problems[0]


def test_the_last_word_on_a_document_wins(tmp_path):
    versions = [hr.Document("a", str(n)) for n in range(20)]
    source = Listed(*versions, hr.Document("b", "B"), hr.Deletion("b"), hr.Document("a", "last"))
    assert job(source, out := Memory(), workers=3).sync(tmp_path).ok
    assert out.texts() == {"a": "last"}


@pytest.mark.parametrize(
    "id", ["nul\0", "caf\udce9", "caf\\udce9", 7, "", "x" * 100_000], ids=range(6)
)
def test_any_id_is_indexed_found_and_deleted(tmp_path, id):
    notes, out = Notes({"caf?": "other"}), hr.SQLite(tmp_path / "out.db")
    notes.write(id, "odd\0\udce9", version="v\0\udce9", fields={"odd\0": "\udce9"})
    odd, state = job(notes, out), tmp_path / "state"
    assert counts(odd.sync(state)) == {"added": 2}
    assert counts(odd.sync(state)) == {"unchanged": 2}
    assert [story.state for story in hr.Ledger(state).lookup(id)] == ["indexed"]
    assert odd.verify(state)[0].ok
    del notes.docs[id]
    assert counts(odd.sync(state)) == {"deleted": 1, "unchanged": 1}
    assert odd.verify(state)[0].checked == 1


def test_ids_that_are_spelled_alike_stay_apart(tmp_path):
    ids, out = ["a\0", "a ", "a\\u0000", "a\\u005cu0000", "a\udc80", "a?", "x/n", "y/n"], Memory()
    job(Notes({id: str(n) for n, id in enumerate(ids)}), out).sync(tmp_path)
    assert len(set(out.texts().values())) == len(ids)


def test_a_killed_listing_goes_on_from_its_checkpoint(tmp_path):
    paged, out = Paged(numbered(9)), Memory()
    paged.breaks_at = "n0004"
    assert not job(paged, out).sync(tmp_path).ok
    paged.breaks_at = None
    assert job(paged, out).sync(tmp_path).ok
    assert paged.began_at == [0, 3, 0]
    assert paged.fetched == list(paged.docs)


def test_a_costly_listing_is_not_repeated_at_once_nor_swept(tmp_path):
    paged, out = Paged(numbered(9)), Memory()
    for doc in paged.docs.values():
        doc.version = None
    paged.breaks_at = "n0004"
    job(paged, out).sync(tmp_path)
    paged.breaks_at = None
    assert "interrupted listing" in job(paged, out).sync(tmp_path).problems[0]
    assert out.texts() == numbered(9)
    assert job(paged, out).sync(tmp_path).ok
    assert paged.began_at == [0, 3, 0]


def test_a_failure_met_by_both_listings_of_a_sync_counts_once(tmp_path):
    paged, out = Paged(numbered(9)), Memory()
    paged.breaks_at, paged.faults["n0007"] = "n0004", OSError()
    job(paged, out).sync(tmp_path)
    paged.breaks_at = None
    report = job(paged, out, limits=hr.Limits(failures=1)).sync(tmp_path)
    assert (report.failures[0].ids, report.problems) == (["n0007"], [])


@pytest.mark.parametrize("value", ["caf\udce9", b"\xff", 2**70, {"since": [datetime(2020, 1, 2)]}])
def test_a_checkpoint_comes_back_as_it_was_given(tmp_path, value):
    class Broken(hr.Source):
        def scan(self, checkpoint):
            given.append(checkpoint)
            yield hr.Checkpoint(value)
            yield hr.Checkpoint(object())

    given, out = [], Memory()
    for _ in range(2):
        assert "a checkpoint or cursor must be" in job(Broken(), out).sync(tmp_path).problems[0]
    assert given == [None, value]


def test_fetches_run_side_by_side_up_to_the_limit(tmp_path):
    class Slow(Notes):
        concurrency = 4

        def fetch(self, ref):
            with lock:
                inside.append(ref.id)
                peaks.append(len(inside))
                if len(inside) == 4:
                    full.set()
            assert full.wait(20)
            inside.remove(ref.id)
            return super().fetch(ref)

    lock, full, inside, peaks = threading.Lock(), threading.Event(), [], []
    assert job(Slow(numbered(40)), Memory(), workers=2).sync(tmp_path).ok
    assert max(peaks) == 4


def test_a_source_is_opened_closed_and_called_from_one_thread(tmp_path):
    class Fussy(Notes):
        def open(self, context):
            calls.append(("open", threading.get_ident()))

        def fetch(self, ref):
            calls.append(("fetch", threading.get_ident()))
            return super().fetch(ref)

        def close(self):
            calls.append(("close", threading.get_ident()))

    calls = []
    job(Fussy({"a": "A"}), Memory(), workers=3).sync(tmp_path)
    assert calls == [(name, threading.get_ident()) for name in ("open", "fetch", "close")]


def test_a_source_hears_each_outcome_once_it_is_recorded(tmp_path):
    class Curious(Notes):
        def settled(self, id, outcome):
            heard[id] = outcome, [story.state for story in hr.Ledger(tmp_path).lookup(id)]

    heard, notes, out = {}, Curious({"same": "", "edited": "", "gone": ""}), Memory()
    job(notes, out).sync(tmp_path)
    heard.clear()
    del notes.docs["gone"]
    for id in ("edited", "new", "bad", "unfit"):
        notes.write(id, "text")
    notes.faults = {"bad": OSError(), "unfit": hr.Skip("unfit")}
    job(notes, out).sync(tmp_path)
    assert heard == {
        "edited": ("updated", ["indexed"]),
        "new": ("added", ["indexed"]),
        "bad": ("failed", ["failed"]),
        "unfit": ("skipped", ["skipped"]),
        "gone": ("deleted", []),
    }


def test_routine_rechecks_go_last(tmp_path):
    notes, out = Notes(), Memory()
    notes.write("routine", "text", version=None)
    notes.write("changed", "text")
    notes.write("failed", "text", version=None)
    notes.faults["failed"] = [OSError()]
    job(notes, out).sync(tmp_path)
    notes.write("changed", "other")
    notes.write("new", "text", version=None)
    notes.fetched.clear()
    job(notes, out).sync(tmp_path)
    assert notes.fetched[3:] == ["routine"]


class TestGraph:
    class Site(Notes):
        def scan(self, checkpoint):
            yield hr.Ref("home", hub=True)

        def link(self, id, *to):
            self.write(id, id, children=[hr.Ref(child, hub=True) for child in to])

    @pytest.fixture(autouse=True)
    def synced(self, tmp_path):
        self.site, self.out = self.Site(), Memory()
        self.site.link("home", "hub", "leaf")
        self.site.link("hub", "home", "leaf", "deep")
        self.site.link("leaf")
        self.site.link("deep")
        self.sync = lambda **options: job(self.site, self.out).sync(tmp_path, **options)
        self.sync()

    def test_each_page_is_fetched_once_despite_cycles(self):
        assert sorted(self.site.fetched) == sorted(self.out.texts()) == sorted(self.site.docs)

    def test_a_page_that_nothing_links_to_goes(self):
        self.site.link("hub", "home")
        assert self.sync().deleted == 1
        assert "deep" not in self.out.texts()

    def test_the_pages_behind_a_hub_that_times_out_stay(self):
        self.site.faults["hub"] = TimeoutError()
        assert not self.sync().ok
        assert "deep" in self.out.texts()

    def test_a_dry_run_foresees_no_deletion_behind_a_hub(self):
        assert self.sync(dry_run=True).deleted == 0

    def test_a_hub_that_no_output_wants_still_leads_on(self, tmp_path):
        self.site.docs["hub"].type = "folder"
        job(self.site, self.out, steps=[Only("page")]).sync(tmp_path)
        assert sorted(self.out.texts()) == ["deep", "home", "leaf"]


class TestFeed:
    @pytest.fixture(autouse=True)
    def synced(self, tmp_path):
        self.feed, self.out = Feed({"a": "A", "b": "B"}), Plain()
        self.sync = lambda **options: job(self.feed, self.out, **options).sync(tmp_path)
        self.sync()

    def edit(self, id, text, **attributes):
        self.feed.write(id, text, **attributes)
        self.feed.news.append(id)

    def test_changes_and_deletions_come_without_a_listing(self):
        self.edit("a", "new")
        self.feed.news.append(hr.Deletion("b"))
        assert counts(self.sync()) == {"updated": 1, "deleted": 1}
        assert counts(self.sync()) == {}
        assert (self.out.texts(), self.feed.scans) == ({"a": "new"}, 1)

    def test_an_edit_during_the_listing_is_not_lost(self, tmp_path):
        class Busy(Feed):
            def scan(self, checkpoint):
                yield from super().scan(checkpoint)
                self.write("late", "text")
                self.news.append("late")

        busy = job(Busy({"a": "A"}), self.out, name="busy")
        assert [busy.sync(tmp_path).added for _ in range(2)] == [1, 1]

    def test_a_failure_is_retried_after_the_feed_has_moved_on(self):
        self.edit("a", "new", version="odd\0")
        self.feed.faults["a"] = [OSError()]
        assert not self.sync().ok
        assert self.sync().ok
        assert self.out.texts()["a"] == "new"

    def test_the_cursor_waits_for_an_output_that_is_down(self):
        self.edit("a", "new")
        self.out.faults["open"] = [ConnectionError()]
        self.sync()
        assert self.sync().ok
        assert (self.out.texts()["a"], self.feed.scans) == ("new", 1)

    @pytest.mark.parametrize("cause", ["expiry", "timer", "full", "configuration"])
    def test_what_brings_a_full_listing(self, cause, tmp_path):
        del self.feed.docs["b"]
        if cause == "expiry":
            self.feed.news.append(hr.CursorExpired())
        options = {"timer": {"full_every": -1}, "configuration": {"steps": [Tag()]}}.get(cause, {})
        report = job(self.feed, self.out, **options).sync(tmp_path, full=cause == "full")
        assert (report.ok, report.deleted) == (True, 1)

    def test_a_half_applied_configuration_is_undone_when_it_is_taken_back(self):
        class Stop(Tag):
            def __call__(self, doc):
                return doc.replace(text="changed")

        def interrupt(id, outcome):
            raise KeyboardInterrupt

        self.feed.settled = interrupt
        with pytest.raises(KeyboardInterrupt):
            self.sync(steps=[Stop()])
        del self.feed.settled
        assert self.sync().ok
        assert self.out.texts() == {"a": "A", "b": "B"}

    def test_a_deletion_takes_all_that_a_container_holds(self):
        self.edit("inner", "", container="a")
        self.edit("innermost", "", container="inner")
        self.sync()
        self.feed.news.append(hr.Deletion("a"))
        assert self.sync().deleted == 3
        assert list(self.out.texts()) == ["b"]

    def test_a_container_that_the_fetch_finds_gone_takes_its_contents(self):
        self.edit("inner", "", container="a")
        self.sync()
        del self.feed.docs["a"]
        self.feed.news.append(hr.Ref("a", "later"))
        assert self.sync().deleted == 2

    def test_a_document_that_left_a_container_outlives_it_though_its_fetch_failed(self):
        self.edit("inner", "text", container="a")
        self.sync()
        self.edit("inner", "moved", container="b")
        self.feed.faults["inner"] = [OSError()]
        self.feed.news.append(hr.Deletion("a"))
        self.sync()
        assert self.sync().ok
        assert self.out.texts() == {"b": "B", "inner": "moved"}
