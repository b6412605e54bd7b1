"""Hints from any source, polling, continuous mode and cancelling."""

import threading
import time
from collections import Counter
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import pytest
from watching_helper import job_of, running

import headrace as hr
from headrace import Hint
from headrace.config.watching import recheck, watch
from headrace.engine.stopping import Stopped, stoppable


class Notes(hr.Source):
    def __init__(self, count):
        self.notes = {f"n{number}": "first" for number in range(count)}
        self.listings = 0

    def scan(self, checkpoint):
        self.listings += 1
        return [hr.Ref(id, text) for id, text in self.notes.copy().items()]

    def fetch(self, ref):
        if (text := self.notes[ref.id]) is None:
            raise RuntimeError("not now")
        return hr.Document(ref.id, text, version=text)


class Checkable(Notes):
    def __init__(self, count):
        super().__init__(count)
        self.looks, self.unlisted = Counter(), []

    def scan_at(self, hints):
        yield from self.unlisted
        for id, text in self.notes.copy().items():
            if any(id.startswith(h.id) if h.prefix else id == h.id for h in hints):
                self.looks[id] += 1
                yield hr.Ref(id, text)


class Hinting(Checkable):
    def __init__(self, count):
        super().__init__(count)
        self.queue = SimpleQueue()

    def hints(self, context):
        yield []
        while True:
            try:
                yield [self.queue.get(timeout=0.05)]
            except Empty:
                yield []


def started(source, folder, loop=watch, **options):
    return running(job_of(source, folder, access="public"), folder, loop, **options)


def test_a_source_without_hints_is_polled_and_says_so(tmp_path):
    source = Notes(2)
    with started(source, tmp_path, poll=0.1) as seen:
        source.notes["n0"] = "second"
        seen.comes_to(source.notes)
    assert "polled every 0.1 s" in seen.reports[0].notes[0]


def test_a_hint_deletes_only_where_it_points(tmp_path):
    source = Hinting(30)
    with started(source, tmp_path) as seen:
        for id in ("n1", "n10", "n20", "n21", "n3"):
            del source.notes[id]
        source.unlisted = [hr.Unlisted("n21", "no answer")]
        source.queue.put(Hint("n1"))
        source.queue.put(Hint("n2", prefix=True))
        seen.until(lambda: sum(report.deleted for report in seen.reports) == 2)
        assert seen.texts().keys() - source.notes.keys() == {"n10", "n21", "n3"}
        seen.comes_to(source.notes)  # the trouble brings a whole listing


def test_a_refusal_closes_only_what_the_hint_covers(tmp_path):
    source = Hinting(12)
    with started(source, tmp_path) as seen:
        del source.notes["n1"]
        source.unlisted = [hr.Unlisted("n1", "permission denied", forbidden=True)]
        source.scan = lambda checkpoint: 1 / 0  # so that no later listing mends anything
        source.queue.put(Hint("n1"))
        seen.until(lambda: seen.reports[-1].problems)
        assert seen.sql("SELECT id FROM documents WHERE access NOT LIKE '%public%'") == [("n1",)]


def test_a_hint_cannot_hide_that_the_job_is_out_of_step(tmp_path):
    class Partial(Hinting):
        def scan(self, checkpoint):
            return [*super().scan(checkpoint), hr.Unlisted("x", "no answer")]

    source = Partial(2)
    with started(source, tmp_path) as seen:
        source.notes["n0"] = "second"
        source.queue.put(Hint("n0"))
        seen.until(lambda: len(seen.reports) > 1)
    assert not any(report.ok for report in seen.reports)


def test_a_failure_is_retried_without_another_hint(tmp_path):
    source = Hinting(2)
    with started(source, tmp_path) as seen:
        source.notes["n0"] = None
        source.queue.put(Hint("n0"))
        seen.until(lambda: seen.reports[-1].failed)
        source.notes["n0"] = "second"
        seen.comes_to(source.notes)


def test_the_lock_is_free_between_runs_and_awaited(tmp_path):
    source = Hinting(2)
    with started(source, tmp_path) as seen:
        with hr.Ledger(tmp_path / "state").open(job_of(source, tmp_path, access="public")):
            source.notes["n0"] = "second"
            source.queue.put(Hint("n0"))
            time.sleep(0.5)
            assert seen.texts()["n0"] == "first"
        seen.comes_to(source.notes)
    assert all(report.ok for report in seen.reports)


def test_a_cancelled_run_is_made_up_for(tmp_path):
    source, cancel, ended = Hinting(2), threading.Event(), []

    @contextmanager
    def around():
        try:
            with stoppable(cancel):
                yield
        finally:
            cancel.clear()
            ended.append(True)

    with started(source, tmp_path, around=around) as seen:
        cancel.set()
        source.notes["n0"] = "second"
        source.queue.put(Hint("n0"))
        seen.until(lambda: len(ended) == 2)
        assert len(seen.reports) == 1
        source.queue.put(Hint("n1"))
        seen.comes_to(source.notes)


def test_a_sync_is_cancelled_from_another_thread(tmp_path):
    stop = threading.Event()

    class Slow(Notes):
        concurrency = 2

        def fetch(self, ref):
            if not stop.is_set():
                stop.set()
            time.sleep(self.delay)
            return super().fetch(ref)

    source = Slow(300)
    job, source.delay = job_of(source, tmp_path), 0.2
    with pytest.raises(Stopped), stoppable(stop):
        job.sync(tmp_path / "state")
    source.delay = 0
    assert job.sync(tmp_path / "state").added > 250
    assert all(drift.ok for drift in job.verify(tmp_path / "state"))


@pytest.fixture
def aged(tmp_path, monkeypatch):
    """Sync a source as if a day ago, so that its documents count as quiet."""

    def sync(source):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda now=time.time: now() - 86400)
            job_of(source, tmp_path, access="public").sync(tmp_path / "state")
        source.notes["hot"] = "first"
        source.listings = 0
        return source

    return sync


def test_continuous_mode_rechecks_only_what_changes(tmp_path, aged):
    source = aged(Checkable(10))
    with started(source, tmp_path, recheck, least=0.1, greatest=600) as seen:
        for edit in range(3):
            source.notes["hot"] = f"edit {edit}"
            seen.comes_to(source.notes)
    assert (source.listings, list(source.looks)) == (1, ["hot"])


def test_a_document_that_goes_quiet_is_rechecked_less_and_less(tmp_path, aged):
    source = aged(Checkable(10))
    with started(source, tmp_path, recheck, least=0.02, greatest=600):
        time.sleep(2)
    assert 0 < source.looks["hot"] < 15


def test_a_recheck_leaves_deletions_to_a_guarded_listing(tmp_path, aged):
    source = aged(Checkable(30))
    with started(source, tmp_path, recheck, least=0.1, greatest=600) as seen:
        source.notes = {}
        seen.until(lambda: seen.reports[-1].held == 31)
        assert len(seen.texts()) == 31


def test_continuous_mode_lists_for_additions_and_deletions(tmp_path, aged):
    source = aged(Checkable(10))
    with started(source, tmp_path, recheck, least=0.1, greatest=0.5) as seen:
        source.notes["new"] = source.notes.pop("n0")
        seen.comes_to(source.notes)


def test_a_source_that_cannot_check_one_document_is_listed_instead(tmp_path, aged):
    source = aged(Notes(10))
    with started(source, tmp_path, recheck, least=0.1, greatest=600) as seen:
        source.notes["hot"] = "second"
        seen.comes_to(source.notes)


@pytest.mark.parametrize(
    ("loop", "options"), [(watch, {"poll": 0}), (recheck, {"least": 9, "greatest": 3})]
)
def test_wrong_intervals_are_refused(tmp_path, loop, options):
    with pytest.raises(hr.ConfigError, match=next(iter(options))):
        loop(job_of(Notes(1), tmp_path), tmp_path / "state", **options)
