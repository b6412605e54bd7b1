"""Dry runs, verify, identity, reset and forget."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from engine.fakes import Feed, Memory, Notes, Only, Plain, Tag, counts, job, numbered
from msgspec.structs import replace

import headrace as hr


def dump(state):
    with closing(sqlite3.connect(state / "ledger.db")) as ledger:
        return list(ledger.iterdump())


def test_a_first_dry_run_creates_nothing(tmp_path):
    first = job(Notes({"a": "A"}), hr.SQLite(tmp_path / "out.db"), steps=[Tag(cache=True)])
    assert counts(first.sync(tmp_path / "state", dry_run=True)) == {"added": 1}
    assert list(tmp_path.iterdir()) == []


def test_a_dry_run_foretells_the_sync_and_writes_nothing(tmp_path):
    class Listener(hr.Observer):
        def planned(self, action, id):
            plans[id] = action

    plans, notes, out = {}, Notes(dict.fromkeys(["same", "edited", "gone", "shut"], "")), Memory()
    notes.docs["shut"].access = ["ann"]
    texts = job(notes, out, steps=[Only("text")])
    texts.sync(tmp_path)
    del notes.docs["gone"]
    notes.write("edited", "text")
    notes.write("new", "text")
    notes.write("image", "", type="image")
    notes.docs["shut"].access = []
    before = dump(tmp_path), dict(out.held), dict(out.marks), list(notes.fetched)
    foretold = texts.sync(tmp_path, dry_run=True, observer=Listener())
    assert (dump(tmp_path), out.held, out.marks, notes.fetched) == before
    assert counts(foretold) == counts(texts.sync(tmp_path))
    assert plans == {
        "edited": "fetch",
        "new": "fetch",
        "image": "skip",
        "shut": "restrict",
        "gone": "delete",
    }


def test_a_dry_run_is_not_upset_by_a_sync_beside_it(tmp_path):
    class Overtaken(Notes):
        def scan(self, checkpoint):
            job(Notes(numbered(5)), out).sync(tmp_path)
            return super().scan(checkpoint)

    out = Memory()
    job(Notes(numbered(1)), out).sync(tmp_path)
    report = job(Overtaken(numbered(5)), out).sync(tmp_path, dry_run=True)
    assert counts(report) == {"added": 4, "unchanged": 1}


@pytest.mark.parametrize("kind", [Notes, Feed])
def test_verify_counts_each_kind_of_drift_and_repair_mends_it(tmp_path, kind):
    out = Memory()
    checked = job(kind(numbered(20)), out)
    checked.sync(tmp_path)
    sound, keys = dict(out.held), list(out.held)
    for key in keys[:10]:
        del out.held[key]
    out.held[keys[10]] = replace(sound[keys[10]], text="altered")
    out.held[keys[11]] = replace(sound[keys[11]], access=("eve",))
    out.held["stray"] = hr.Record("stray", "job", "stray")
    out.held["theirs"] = sound["theirs"] = hr.Record("theirs", "another job", "theirs")
    for repair in (False, True):
        (drift,) = checked.verify(tmp_path, repair=repair)
        assert (drift.missing, drift.different, drift.extra, drift.ok) == (10, 2, 1, repair)
    assert out.held == sound


def test_verify_says_when_an_output_cannot_be_read_back(tmp_path):
    assert "cannot be read back" in job(Notes(), Plain()).verify(tmp_path)[0].problem


def test_repair_spares_the_records_of_another_ledger_until_told(tmp_path):
    out = Memory()
    job(Notes({"theirs": ""}), out).sync(tmp_path / "theirs")
    ours = job(Notes({"ours": ""}), out)
    assert "another ledger" in ours.sync(tmp_path / "ours").notes[0]
    assert "--take-over" in ours.verify(tmp_path / "ours", repair=True)[0].problem
    assert len(out.held) == 2
    assert ours.verify(tmp_path / "ours", repair=True, take_over=True)[0].ok
    assert list(out.texts()) == ["ours"]


def test_a_target_that_was_dropped_is_filled_again(tmp_path):
    filled = job(Feed(numbered(5)), hr.SQLite(tmp_path / "out.db"))
    filled.sync(tmp_path / "state")
    (tmp_path / "out.db").unlink()
    assert filled.sync(tmp_path / "state").ok
    (drift,) = filled.verify(tmp_path / "state")
    assert (drift.ok, drift.checked) == (True, 5)


def test_a_ledger_restored_from_the_middle_of_a_session_is_noticed(tmp_path):
    notes, out = Notes({"a": "old"}), Memory()
    with hr.Ledger(tmp_path / "live").open(job(notes, out)) as session:
        session.sync()
        shutil.copytree(tmp_path / "live", tmp_path / "backup")
        notes.write("later", "new")
        session.sync()
    del notes.docs["later"]
    assert job(notes, out).sync(tmp_path / "backup").ok
    assert out.texts() == {"a": "old"}


def test_a_restored_target_is_brought_up_to_date(tmp_path):
    notes, out = Notes({"a": "old", "gone": ""}), Memory()
    job(notes, out).sync(tmp_path)
    backup = dict(out.held), dict(out.marks)
    del notes.docs["gone"]
    notes.write("a", "new")
    job(notes, out).sync(tmp_path)
    out.held, out.marks = backup
    assert job(notes, out).sync(tmp_path).ok
    assert out.texts() == {"a": "new"}


def test_reset_sends_everything_again_to_that_output_alone(tmp_path):
    one, two = Plain("one"), Plain("two")
    both = job(Feed(numbered(3)), one, two)
    both.sync(tmp_path)
    one.took(), two.took()
    assert hr.Ledger(tmp_path).reset("two") == ["job"]
    assert both.sync(tmp_path).ok
    assert (len(one.took()), len(two.took())) == (0, 3)
    with pytest.raises(hr.ConfigError, match="did you mean 'two'"):
        hr.Ledger(tmp_path).reset("twoo")


@pytest.mark.parametrize("purge", [False, True])
def test_forgetting_a_job_touches_only_its_own_records(tmp_path, purge):
    out, ledger = Memory(), hr.Ledger(tmp_path)
    for name in ("kept", "dropped"):
        job(Notes({name: ""}), out, name=name).sync(tmp_path)
    assert ledger.forget(job="dropped", purge={"out": out} if purge else None) == 1
    assert ledger.jobs() == {"kept": ["out"]}
    assert sorted(out.texts()) == ["dropped", "kept"][purge:]


def test_a_forgotten_output_frees_its_keys_and_is_filled_anew(tmp_path):
    one, two, ledger = Plain("one"), Plain("two"), hr.Ledger(tmp_path)
    notes = Notes({"a": "same"})
    notes.docs["a"].url = "key"
    job(notes, one, hr.Branch(two, key="{url}")).sync(tmp_path)
    assert ledger.forget(output="two", purge={"two": two}) == 1
    assert (ledger.jobs(), two.held) == ({"job": ["one"]}, {})
    assert job(notes, hr.Branch(two, key="{url}"), name="next").sync(tmp_path).ok
    assert job(notes, one).sync(tmp_path).fetched == 0


def test_a_purge_that_is_cut_short_leaves_nothing_counted_as_delivered(tmp_path):
    notes, out = Notes(numbered(4)), Memory()
    out.batch_records = 2
    job(notes, out).sync(tmp_path)
    out.faults["delete"] = [None, hr.Unavailable("down")]
    with pytest.raises(hr.Unavailable):
        hr.Ledger(tmp_path).forget(job="job", purge={"out": out})
    assert job(notes, out).sync(tmp_path).ok
    assert out.texts() == numbered(4)


def test_a_renamed_output_is_not_purged_under_its_old_name(tmp_path):
    notes, out = Notes({"a": "A"}), Memory("old")
    job(notes, out).sync(tmp_path)
    job(notes, out.named("new")).sync(tmp_path)
    with pytest.raises(hr.Unavailable, match="belong to another output"):
        hr.Ledger(tmp_path).forget(output="old", purge={"old": out})
    assert out.texts() == {"a": "A"}
