"""Access changes arrive without waiting for content, and unknown means nobody."""

import pytest
from engine.fakes import Feed, Memory, Notes, Only, Plain, Tag, counts, job, words

import headrace as hr


def shared(lists_access=True, kind=Notes):
    notes = kind()
    notes.lists_access = lists_access
    notes.write("a", "old", access=["ann", "bob"], type="text")
    return notes


def test_a_revocation_reaches_every_part_with_no_fetch_and_no_step(tmp_path):
    notes, out = Notes(), Memory()
    notes.write("a", "x y", access=["ann", "bob"])
    chunked = job(notes, out, steps=[words])
    chunked.sync(tmp_path)
    out.took()
    notes.docs["a"].access = ["ann", "cy"]
    report = chunked.sync(tmp_path)
    assert (counts(report), report.fetched) == ({"updated": 1}, 0)
    assert out.took() == [("access", "a")] * 2
    assert (len(out.texts("cy")), out.texts("bob")) == (2, {})


def test_an_output_that_cannot_set_access_gets_a_delete_first(tmp_path):
    notes, out = shared(), Plain()
    job(notes, out).sync(tmp_path)
    notes.docs["a"].access = ["ann"]
    notes.faults["a"] = [OSError()]
    job(notes, out).sync(tmp_path)
    assert out.texts() == {}
    assert job(notes, out).sync(tmp_path).ok
    assert (out.texts("ann"), out.texts("bob")) == ({"a": "old"}, {})


@pytest.mark.parametrize("lists_access", [True, False])
def test_old_text_loses_readers_but_gains_none_while_a_step_fails(tmp_path, lists_access):
    notes, out, tag = shared(lists_access), Memory(), Tag()
    job(notes, out, steps=[tag]).sync(tmp_path)
    notes.write("a", "new", access=["ann", "cy"])
    tag.faults["new"] = [ValueError()]
    job(notes, out, steps=[tag]).sync(tmp_path)
    assert [out.texts(reader) for reader in ("ann", "bob", "cy")] == [{"a": "old"}, {}, {}]
    job(notes, out, steps=[tag]).sync(tmp_path)
    assert out.texts("cy") == {"a": "new"}


@pytest.mark.parametrize("error", [OSError(), hr.Unavailable("down")])
def test_a_changed_document_is_closed_while_its_access_cannot_be_read(tmp_path, error):
    notes, out = shared(lists_access=False), Memory()
    for id in "bcdefghij":
        notes.write(id, "old", access=["bob"])
    job(notes, out).sync(tmp_path)
    for id in notes.docs:
        notes.write(id, "new", access=["ann"])
        notes.faults[id] = error
    assert not job(notes, out).sync(tmp_path).ok
    assert (len(out.texts()), out.texts("bob")) == (10, {})


def test_a_revocation_holds_though_the_new_text_is_rejected(tmp_path):
    notes, out = shared(lists_access=False), Memory()
    job(notes, out).sync(tmp_path)
    notes.write("a", "new", access=["ann", "cy"])
    out.rejects["a"] = ValueError()
    job(notes, out).sync(tmp_path)
    assert [out.texts(reader) for reader in ("ann", "bob", "cy")] == [{"a": "old"}, {}, {}]


def test_records_are_closed_while_the_source_forbids_the_fetch(tmp_path):
    notes, out = Notes({"a": "A"}), Memory()
    job(notes, out).sync(tmp_path)
    notes.write("a", "A")
    notes.faults["a"] = [hr.Forbidden()]
    assert counts(job(notes, out).sync(tmp_path)) == {"failed": 1}
    assert (out.texts(), out.texts("ann")) == ({"a": "A"}, {})
    job(notes, out).sync(tmp_path)
    assert out.texts("ann") == {"a": "A"}


def test_without_any_access_records_are_closed(tmp_path):
    notes, out = Notes({"a": "A"}), Memory()
    job(notes, out, access=None).sync(tmp_path)
    assert out.texts("ann") == {}
    assert job(notes, out, access=["ann"]).sync(tmp_path).fetched == 0
    assert out.texts("ann") == {"a": "A"}


def test_a_new_output_that_refuses_a_document_leaves_its_access_alone(tmp_path):
    notes, out = shared(lists_access=False), Memory()
    job(notes, out).sync(tmp_path)
    assert job(notes, out, hr.Branch(Memory("images"), [Only("image")])).sync(tmp_path).ok
    assert (out.texts("ann"), out.texts("cy")) == ({"a": "old"}, {})


def test_a_revocation_reaches_an_output_that_was_down_even_if_fetches_now_fail(tmp_path):
    notes, up, down = shared(lists_access=False), Memory("up"), Memory("down")
    notes.docs["a"].version = None
    job(notes, up, down).sync(tmp_path)
    notes.docs["a"].access = ["ann"]
    down.faults["open"] = [ConnectionError()]
    job(notes, up, down).sync(tmp_path)
    notes.faults["a"] = OSError()
    job(notes, up, down).sync(tmp_path)
    assert (down.texts("ann"), down.texts("bob")) == ({"a": "old"}, {})


def test_an_access_that_a_step_set_is_not_widened_with_the_documents(tmp_path):
    @hr.step(reads=["text"])
    def confidential(doc):
        return doc.replace(access=["legal"])

    notes, out = Notes(), Memory()
    notes.write("a", "A", access=["legal"])
    job(notes, out, steps=[confidential]).sync(tmp_path)
    notes.docs["a"].access = ["legal", "bob"]
    assert job(notes, out, steps=[confidential]).sync(tmp_path).ok
    assert (out.texts("legal"), out.texts("bob")) == ({"a": "A"}, {})


def test_a_step_that_does_not_say_what_it_reads_runs_again(tmp_path):
    def count_readers(doc):
        assert out.texts("bob") == {}  # narrowed before the step runs
        return doc.replace(text=str(len(doc.access)))

    notes, out = shared(), Memory()
    job(notes, out, steps=[count_readers]).sync(tmp_path)
    notes.docs["a"].access = ["ann"]
    assert job(notes, out, steps=[count_readers]).sync(tmp_path).ok
    assert out.texts("ann") == {"a": "1"}


def test_old_text_in_a_restored_target_is_not_opened_to_later_readers(tmp_path):
    notes, out = shared(), Memory()
    job(notes, out).sync(tmp_path)
    backup = dict(out.held), dict(out.marks)
    notes.write("a", "new", access=["ann", "cy"])
    job(notes, out).sync(tmp_path)
    notes.faults["a"] = OSError()
    out.faults["records"] = [None, ConnectionError()]  # the second time, nothing tidies up
    for readers in (["ann", "cy"], ["cy"]):
        out.held, out.marks = map(dict, backup)
        notes.docs["a"].access = readers
        job(notes, out).sync(tmp_path)
        assert out.texts("cy") == out.texts("bob") == {}


def test_a_feed_that_broke_off_retries_nothing_with_an_outdated_access(tmp_path):
    feed, out = shared(kind=Feed), Memory()
    feed.faults["a"] = [OSError()]
    job(feed, out).sync(tmp_path)
    feed.write("a", "not for bob")  # like most fetches, this one does not repeat the access
    feed.news.append(ConnectionError())
    assert not job(feed, out).sync(tmp_path).ok
    assert out.texts("bob") == {}


def test_odd_principals_harm_nothing(tmp_path):
    notes, out = Notes(), Memory()
    notes.write("a", "A", access=[1000, "r\udce9mi", "CORP\\ann"])
    assert job(notes, out).sync(tmp_path).ok
    assert counts(job(notes, out).sync(tmp_path)) == {"unchanged": 1}
    assert [r.access for r in out.held.values()] == [("1000", "CORP\\ann", "r\\udce9mi")]
