"""Only a complete listing, or the source's own word, deletes."""

import pytest
from engine.fakes import Feed, Memory, Notes, Tag, counts, job, misbehave, numbered

import headrace as hr


class Patchy(Notes):
    """Its listing leaves out the ids that start with `hidden`, and ends with `ending`."""

    hidden, ending = (), None

    def scan(self, checkpoint):
        yield from (ref for ref in super().scan(checkpoint) if not ref.id.startswith(self.hidden))
        if isinstance(self.ending, Exception):
            raise self.ending
        if self.ending:
            yield self.ending


def test_a_listing_that_breaks_off_deletes_nothing(tmp_path):
    notes, out = Patchy(numbered(9)), Memory()
    job(notes, out).sync(tmp_path)
    notes.hidden, notes.ending = "n0005", ConnectionError("page 2")
    report = job(notes, out).sync(tmp_path)
    assert report.problems == ["the listing broke off: ConnectionError: page 2"]
    assert out.texts() == numbered(9)


@pytest.mark.parametrize("forbidden", [False, True])
def test_documents_under_a_part_that_was_not_listed_stay(tmp_path, forbidden):
    notes, out, tag = Patchy({"x/a": "A", "y/b": "B", "y/c": "C"}), Memory(), Tag()
    tagged = job(notes, out, steps=[tag])
    tagged.sync(tmp_path)
    del notes.docs["y/c"]
    notes.hidden, notes.ending = "x/", hr.Unlisted("x/", "unreadable", forbidden)
    assert tagged.sync(tmp_path).problems == ["could not list 'x/': unreadable"]
    assert sorted(out.texts()) == ["x/a", "y/b"]
    assert ("x/a" in out.texts("ann")) != forbidden
    notes.hidden, notes.ending = (), None
    assert tagged.sync(tmp_path).ok
    assert "x/a" in out.texts("ann")
    assert len(tag.seen) == 3


@pytest.mark.parametrize(
    ("total", "going", "strays", "held"),
    [(3, 3, 0, 3), (3, 3, 1, 0), (21, 20, 0, 0), (41, 21, 0, 21), (42, 21, 0, 0), (30, 30, 50, 30)],
)
def test_the_guard_holds_all_deletions_or_none(tmp_path, total, going, strays, held):
    notes, out = Notes(numbered(total)), Memory()
    job(notes, out).sync(tmp_path)
    for id in list(notes.docs)[:going]:
        del notes.docs[id]
    for n in range(strays):
        notes.write(f"stray{n}", "stray")
    report = job(notes, out).sync(tmp_path)
    assert (report.held, report.deleted, report.ok) == (held, going - held, not held)
    assert job(notes, out).sync(tmp_path).held == held
    assert job(notes, out).sync(tmp_path, confirm_deletes=True).deleted == held
    assert out.texts().keys() == notes.docs.keys()


def test_documents_that_come_back_after_a_hold_cost_nothing(tmp_path):
    notes, out = Notes(numbered(30)), Memory()
    job(notes, out).sync(tmp_path)
    assert job(Notes(), out).sync(tmp_path).held == 30
    report = job(notes, out).sync(tmp_path)
    assert (counts(report), report.fetched) == ({"unchanged": 30}, 0)


@pytest.mark.parametrize("key", [None, "{title}"])
def test_a_renamed_folder_is_a_move(tmp_path, key):
    out = Memory()
    for folder in ("old/", "new/"):
        notes = Notes(numbered(30, folder))
        for doc in notes.docs.values():
            doc.title = doc.text
        report = job(notes, hr.Branch(out, key=key), steps=[Tag(cache=True)]).sync(tmp_path)
    assert counts(report) == {"added": 30, "deleted": 30}
    assert report.steps["tag"]["ran"] == 0
    assert out.texts() == numbered(30, "new/")


def test_moves_are_paired_one_to_one(tmp_path):
    job(Notes(dict.fromkeys(range(30), "same")), out := Memory()).sync(tmp_path)
    assert job(Notes({"copy": "same"}), out).sync(tmp_path).held == 30


def test_documents_from_a_feed_count_towards_the_size_of_the_job(tmp_path):
    feed, out = Feed(numbered(25)), Memory()
    job(feed, out).sync(tmp_path)
    for id in numbered(100, "later"):
        feed.write(id, id)
        feed.news.append(id)
    job(feed, out).sync(tmp_path)
    for id in numbered(25):
        del feed.docs[id]
    assert job(feed, out).sync(tmp_path, full=True).deleted == 25


class Asked(Patchy, Feed):
    def exists(self, ref):
        misbehave(self.faults, ref.id)
        return ref.id in self.docs


def test_a_source_that_can_tell_is_asked_before_a_deletion(tmp_path):
    notes, out = Asked({"listed": "", "overlooked": "old", "gone": ""}), Memory()
    job(notes, out).sync(tmp_path)
    del notes.docs["gone"]
    notes.write("overlooked", "new")
    notes.hidden = "overlooked"
    assert job(notes, out).sync(tmp_path, full=True).ok
    assert out.texts() == {"listed": "", "overlooked": "new"}


def test_a_question_that_fails_deletes_nothing_and_is_asked_again(tmp_path):
    notes, out = Asked({"a": "", "gone": ""}), Memory()
    job(notes, out).sync(tmp_path)
    del notes.docs["gone"]
    notes.faults["gone"] = [TimeoutError()]
    assert counts(job(notes, out).sync(tmp_path, full=True)) == {"unchanged": 1, "failed": 1}
    assert job(notes, out).sync(tmp_path).deleted == 1


def test_a_deletion_waits_for_an_output_that_is_out_of_the_job(tmp_path):
    notes, one, two = Notes({"a": "A", "b": "B"}), Memory("one"), Memory("two")
    job(notes, one, two).sync(tmp_path)
    del notes.docs["b"]
    assert [job(notes, one).sync(tmp_path).deleted for _ in range(2)] == [1, 0]
    assert job(notes, one, two).sync(tmp_path).ok
    assert two.texts() == {"a": "A"}
