"""Failures, waits and rates."""

import time
from itertools import pairwise

import pytest
from engine.fakes import Memory, Notes, Tag, counts, job, numbered

import headrace as hr


@pytest.fixture
def later(monkeypatch):
    """Moves the wall clock on."""
    now = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: now() + seconds)


class Timed(Notes):
    def __init__(self, texts=()):
        super().__init__(texts)
        self.times = []

    def fetch(self, ref):
        self.times.append(time.monotonic())
        return super().fetch(ref)


def test_a_step_that_fails_once_is_tried_on_the_next_sync(tmp_path):
    notes, out, tag = Notes({"a": "A", "b": "B"}), Memory(), Tag()
    tag.faults["A"] = [ValueError("odd")]
    report = job(notes, out, steps=[tag]).sync(tmp_path)
    assert [(f.reason, f.ids) for f in report.failures] == [("tag: ValueError: odd", ["a"])]
    assert counts(job(notes, out, steps=[tag]).sync(tmp_path)) == {"added": 1, "unchanged": 1}


def test_a_batch_step_fails_only_the_document_to_blame(tmp_path):
    @hr.step(batch=8)
    def halve(docs):
        return [doc.replace(text=str(1 / int(doc.text))) for doc in docs]

    report = job(Notes({n: str(n) for n in range(8)}), Memory(), steps=[halve]).sync(tmp_path)
    assert counts(report) == {"added": 7, "failed": 1}


def test_retry_backs_off_within_the_sync(tmp_path):
    notes = Timed({"a": "A"})
    notes.faults["a"] = [hr.Retry(), hr.Retry(), hr.Retry(after="0.08")]
    assert job(notes, Memory(), retries=hr.Retries(backoff=0.01)).sync(tmp_path).ok
    gaps = [after - before for before, after in pairwise(notes.times)]
    assert all(gap >= least for gap, least in zip(gaps, [0.01, 0.02, 0.08], strict=True))


def test_a_long_wait_is_kept_across_syncs(tmp_path, later):
    notes, out = Notes({"a": "A"}), Memory()
    notes.faults["a"] = [hr.Retry("busy", after=3600)]
    job(notes, out).sync(tmp_path)
    assert "not yet due" in job(notes, out).sync(tmp_path).failures[0].reason
    assert notes.fetched == ["a"]
    later(3601)
    assert job(notes, out).sync(tmp_path).ok


def test_the_count_is_kept_across_syncs_until_the_document_changes(tmp_path):
    notes = Notes({"a": "A"})
    notes.faults["a"] = OSError()
    limited = job(notes, Memory(), retries=hr.Retries(count=2))
    reports = [limited.sync(tmp_path) for _ in range(5)]
    assert [report.fetched for report in reports] == [1, 1, 1, 0, 0]
    assert "given up" in reports[-1].failures[0].reason
    assert limited.sync(tmp_path, full=True).fetched == 1
    notes.write("a", "changed")
    assert [limited.sync(tmp_path).fetched for _ in range(4)] == [1, 1, 1, 0]


def test_the_deadline_runs_from_the_first_failure(tmp_path, later):
    notes = Notes({"a": "A"})
    notes.faults["a"] = OSError()
    limited = job(notes, Memory(), retries=hr.Retries(deadline=1000))
    for seconds, fetched in [(0, 1), (600, 1), (1200, 0)]:
        later(seconds)
        assert limited.sync(tmp_path).fetched == fetched


def test_the_failure_limit_stops_the_sync_and_deletes_nothing(tmp_path):
    notes, out = Notes({"old": "text"}), Memory()
    job(notes, out).sync(tmp_path)
    notes = Notes(numbered(3000))
    notes.faults = dict.fromkeys(notes.docs, OSError())
    report = job(notes, out, limits=hr.Limits(failures=3)).sync(tmp_path)
    assert "limits.failures" in report.problems[0]
    assert len(notes.fetched) < 1000
    assert list(out.texts()) == ["old"]


def test_a_source_keeps_its_rate_across_threads(tmp_path):
    notes = Timed(numbered(8))
    notes.rate, notes.concurrency = 50, 4
    started = time.monotonic()
    job(notes, Memory()).sync(tmp_path)
    assert max(notes.times) - started >= 7 / 50


def test_each_host_has_a_rate_of_its_own(tmp_path, monkeypatch):
    notes, waits = Notes(), []
    notes.host_rate = 0.001
    for n, host in enumerate("aabab"):
        notes.write(n, "text", url=f"https://{host}.example/{n}")
    monkeypatch.setattr(time, "sleep", waits.append)
    job(notes, Memory()).sync(tmp_path)
    assert [round(wait, -3) for wait in waits] == [0, 1000, 0, 2000, 1000]


def test_a_step_keeps_its_rate(tmp_path):
    @hr.step(rate=50)
    def slow(doc):
        return doc

    started = time.monotonic()
    job(Notes(numbered(8)), Memory(), steps=[slow], workers=3).sync(tmp_path)
    assert time.monotonic() - started >= 7 / 50
