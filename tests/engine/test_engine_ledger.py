"""`Ledger` and its session, as a loop of one's own uses them."""

import sqlite3
import time
from contextlib import closing

import pytest
from engine.fakes import Memory, Notes, Only, Tag, counts, job

import headrace as hr

Doc, Ref = hr.Document, hr.Ref


@pytest.fixture
def ledger(tmp_path):
    return hr.Ledger(tmp_path)


@pytest.fixture
def out():
    return Memory()


@pytest.fixture
def session(ledger, out):
    with ledger.open(job(None, out, steps=[Only("text")])) as session:
        session.ingest(Doc("a", "A", version=1), Doc("b", "B", version=1, access=["ann"]))
        out.took()
        yield session


def test_needs_fetch_compares_version_and_access(session):
    current = [Ref("a", 1), Ref("b", 1, access=["ann"]), Ref("b", 1)]
    stale = [Ref("a", 2), Ref("a"), Ref("b", 1, access=["bob"]), Ref("new", 1)]
    assert session.needs_fetch(*current, *stale) == stale


def test_needs_fetch_and_fingerprints_follow_the_steps_and_outputs(ledger, out):
    with ledger.open(job(None, out)) as session:
        session.ingest(Doc("a", "A", version=1))
        before = session.fingerprints()
    with ledger.open(job(None, out, Memory("second"))) as session:
        assert session.outputs == ["out", "second"]
        assert session.fingerprints()["out"] == before["out"]
        assert session.needs_fetch(Ref("a", 1))
    with ledger.open(job(None, out, steps=[Tag()])) as session:
        assert session.fingerprints() != before
        assert session.needs_fetch(Ref("a", 1))


def test_admits(session):
    assert [session.admits(Ref("c", type=type)) for type in ("text", "film")] == [True, False]


def test_ingest_sends_only_what_differs(session, out):
    report = session.ingest(Doc("a", "A", version=1), Doc("b", "new", version=2), Doc("c", "C"))
    assert counts(report) == {"added": 1, "updated": 1, "unchanged": 1}
    assert out.texts() == {"a": "A", "b": "new", "c": "C"}
    assert ("put", "a") not in out.took()


def test_a_removed_part_stays_away_until_the_document_changes(session, out):
    def parts(version):
        return [Doc(7, name, part=name, version=version) for name in "xy"]

    session.ingest(*parts(1))
    assert counts(session.remove(7, "unknown", part="x")) == {"updated": 1}
    session.ingest(*parts(1))
    assert sorted(out.texts()) == ["7#y", "a", "b"]
    session.ingest(*parts(2))
    assert "7#x" in out.texts()


def test_delete_takes_parts_and_contents(session, ledger, out):
    session.ingest(Doc("c", "1", part="1", container="a"), Doc("c", "2", part="2"))
    assert counts(session.delete("a", "unknown")) == {"deleted": 2}
    assert list(out.texts()) == ["b"]
    assert ledger.lookup("a", "c") == []


def test_record_notes_a_version_and_leaves_the_outputs(session, ledger, out):
    session.record(Ref("a", 2), Ref("new", 1))
    assert session.needs_fetch(Ref("a", 2), Ref("new", 1)) == []
    assert out.took() == []
    assert "pending" not in [story.state for story in ledger.lookup("a", "new")]
    session.delete("a")
    assert list(out.texts()) == ["b"]


def test_no_data_removes_the_records_and_is_not_asked_for_again(session, ledger, out):
    session.no_data(Ref("a", 2), reason="empty")
    assert list(out.texts()) == ["b"]
    assert session.needs_fetch(Ref("a", 2), Ref("a", 3)) == [Ref("a", 3)]
    assert [(story.state, story.reason) for story in ledger.lookup("a")] == [("skipped", "empty")]


def test_checked_changes_only_the_time(session, ledger):
    (before,) = ledger.lookup("a")
    session.checked("a", "unknown", at=4_000_000_000)
    (after,) = ledger.lookup("a")
    assert after.checked.timestamp() == 4_000_000_000
    assert (after.changed, after.changes, after.outputs) == (before.changed, 0, before.outputs)


def test_lookup_tells_the_mean_interval_between_changes(session, ledger, monkeypatch):
    assert ledger.lookup("a")[0].interval is None
    first = ledger.lookup("a")[0].first_seen.timestamp()
    for seconds, text in [(100, "one"), (150, "one"), (600, "two")]:
        monkeypatch.setattr(time, "time", lambda now=first + seconds: now)
        session.ingest(Doc("a", text, version=seconds))
    (story,) = ledger.lookup("a", job="job")
    assert (story.version, story.changes, round(story.interval)) == ("600", 2, 300)
    assert ledger.lookup("a", job="another") == []


def test_a_session_outlasts_an_outage(session, out):
    out.faults["put"] = [hr.Unavailable("down")]
    assert not session.ingest(Doc("c", "C", version=1)).ok
    assert session.needs_fetch(Ref("c", 1))
    assert session.ingest(Doc("c", "C", version=1)).ok
    assert out.took() == [("put", "c")]


def test_a_dry_session_writes_nothing(session, ledger, out):
    before = ledger.lookup("a", "b", "c")
    with ledger.open(session.job, dry_run=True) as dry:
        assert dry.ingest(Doc("c", "C")).added == dry.delete("a").deleted == 1
        dry.no_data(Ref("b", 2))
        dry.checked("a", at=4_000_000_000)
    assert (ledger.lookup("a", "b", "c"), out.took()) == (before, [])


def test_a_job_has_one_writer_at_a_time(session, ledger, tmp_path):
    for intruder in (
        lambda: session.job.sync(tmp_path),
        lambda: session.job.verify(tmp_path),
        lambda: ledger.reset("out"),
        ledger.clear,
    ):
        with pytest.raises(hr.Unavailable, match="in use by another run"):
            intruder()
    assert job(Notes({"a": "A"}), Memory(), name="another").sync(tmp_path).ok


def test_status_keeps_the_history_of_runs(ledger, out, tmp_path):
    notes = Notes({"a": "A", "bad": "", "unfit": ""})
    notes.faults = {"bad": OSError(), "unfit": hr.Skip("unfit")}
    for _ in range(2):
        job(notes, out).sync(tmp_path)
    (status,) = ledger.status()
    assert (status.documents, status.skipped, status.failed, status.ok) == (3, 1, 1, False)
    assert [run.added for run in status.runs] == [0, 1]


def test_install_clear_and_drop(ledger, out, tmp_path):
    assert (ledger.jobs(), list(tmp_path.iterdir())) == ({}, [])
    ledger.install()
    for empty, file_stays in [(ledger.clear, True), (ledger.drop, False)]:
        assert (tmp_path / "ledger.db").exists()
        assert job(Notes({"a": "A"}), out).sync(tmp_path).added == 1
        empty()
        assert (ledger.jobs(), out.texts()) == ({}, {"a": "A"})
        assert (tmp_path / "ledger.db").exists() == file_stays


def test_a_ledger_from_a_later_release_is_refused_untouched(ledger, out, tmp_path):
    ledger.install()
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as file:
        file.execute("PRAGMA user_version = 99")
    before = (tmp_path / "ledger.db").read_bytes()
    for use in (ledger.status, ledger.drop, lambda: job(Notes(), out).sync(tmp_path)):
        with pytest.raises(hr.Unavailable, match="upgrade Headrace"):
            use()
    assert (tmp_path / "ledger.db").read_bytes() == before
