"""Several outputs, parts, key templates and rejections."""

import threading

import pytest
from engine.fakes import Memory, Notes, Only, Tag, counts, job, numbered, words

import headrace as hr


def test_only_stale_outputs_are_fed(tmp_path):
    notes, one, two = Notes({"a": "A"}), Memory("one"), Memory("two")
    job(notes, one).sync(tmp_path)
    one.took()
    for tag in ("new output", "changed branch"):
        assert job(notes, one, hr.Branch(two, [Tag(tag)])).sync(tmp_path).ok
        assert (one.took(), two.took()) == ([], [("put", "a")])


def test_shared_steps_run_once_and_branches_do_not_meet(tmp_path):
    shared, one, two = Tag("shared"), Memory("one"), Memory("two")
    job(Notes({"a": "A"}), hr.Branch(one, [Tag("own")]), two, steps=[shared]).sync(tmp_path)
    assert shared.seen == ["A"]
    assert [r.fields["tag"] for o in (one, two) for r in o.held.values()] == ["own", "shared"]


@pytest.mark.parametrize("call", ["open", "put"])
def test_an_output_that_is_down_neither_blocks_nor_resends_the_rest(tmp_path, call):
    notes, up, down = Notes(numbered(30)), Memory("up"), Memory("down")
    down.faults[call] = ConnectionError("refused")
    report = job(notes, up, down).sync(tmp_path)
    assert report.problems == ["output 'down': ConnectionError: refused"]
    assert len(up.took()) == 30
    down.faults.clear()
    assert job(notes, up, down).sync(tmp_path).ok
    assert up.took() == []
    assert down.texts() == numbered(30)


def test_a_struggling_output_lets_the_others_finish_first(tmp_path):
    class Late(Memory):
        def put(self, records):
            if len(quick.held) < 200:
                raise hr.Retry(after=0.005)
            return super().put(records)

    quick, late = Memory("quick"), Late("late")
    late.batch_records = 5
    report = job(Notes(numbered(200)), quick, late, retries=hr.Retries(patience=10)).sync(tmp_path)
    assert counts(report) == {"added": 200}
    assert len(quick.took()) == len(late.took()) == 200


def test_a_step_that_is_unavailable_stops_only_its_branch(tmp_path):
    notes, tag, one, two = Notes(numbered(9)), Tag(), Memory("one"), Memory("two")
    both = job(notes, one, hr.Branch(two, [tag]))
    both.sync(tmp_path)
    del notes.docs["n0000"]
    notes.write("n0001", "new")
    tag.faults["new"] = hr.Unavailable("no model")
    assert both.sync(tmp_path).problems == ["output 'two': tag: no model"]
    assert (one.texts()["n0001"], two.texts()["n0001"]) == ("new", "text 1")
    assert "n0000" not in two.texts()


def test_a_document_that_no_branch_admits_is_never_fetched(tmp_path):
    notes, texts, images = Notes(), Memory("texts"), Memory("images")
    for type in ("text", "image", "film"):
        notes.write(type, type, type=type)
    both = job(notes, hr.Branch(texts, [Only("text")]), hr.Branch(images, [Only("image")]))
    assert counts(both.sync(tmp_path)) == {"added": 2, "skipped": 1}
    assert counts(both.sync(tmp_path)) == {"unchanged": 3}
    assert notes.fetched == ["text", "image"]
    assert (list(texts.texts()), list(images.texts())) == (["text"], ["image"])


def test_checks_are_made_again_on_what_was_fetched(tmp_path):
    class Small(Memory):
        def admit(self, ref):
            if (ref.size or 0) > 5:
                raise hr.Skip("too large")

    notes, out = Notes({"a": "small"}), Small()
    job(notes, out).sync(tmp_path)
    notes.write("a", "much larger")
    assert job(notes, out).sync(tmp_path).skips[0].reason == "too large"
    assert out.texts() == {}


def test_a_part_that_is_gone_goes_and_the_others_cost_nothing(tmp_path):
    notes, out, embed = Notes({"doc": "a b c"}), Memory(), Tag(cache=True)
    chunked = job(notes, out, steps=[words, embed])
    chunked.sync(tmp_path)
    out.took()
    notes.write("doc", "a b")
    assert chunked.sync(tmp_path).steps["tag"] == {"ran": 0, "cached": 2}
    assert out.took() == [("delete", "doc")]
    assert out.texts() == {"doc#a": "a", "doc#b": "b"}


def test_a_document_with_more_parts_than_a_batch_is_written_once(tmp_path):
    class Measured(Memory):
        batch_records = 100

        def put(self, records):
            sizes.append(len(records))
            return super().put(records)

    sizes, out = [], Measured()
    long = job(Notes({"doc": " ".join(map(str, range(250)))}), out, steps=[words])
    long.sync(tmp_path)
    long.sync(tmp_path)
    assert sizes == [100, 100, 50]


def test_old_parts_stay_while_the_new_ones_are_rejected(tmp_path):
    notes, out = Notes({"doc": "old"}), Memory()
    chunked = job(notes, out, steps=[words])
    chunked.sync(tmp_path)
    notes.write("doc", "new")
    out.rejects["doc"] = [ValueError("no")]
    assert not chunked.sync(tmp_path).ok
    assert out.texts() == {"doc#old": "old"}
    assert chunked.sync(tmp_path).ok
    assert out.texts() == {"doc#new": "new"}


def test_a_change_of_fields_alone_arrives_and_old_fields_go(tmp_path):
    notes, out = Notes(), Memory()
    for fields in ({"a": 1, "b": 2}, {"a": 3}):
        notes.write("doc", "same", fields=fields)
        job(notes, out).sync(tmp_path)
        assert [record.fields for record in out.held.values()] == [fields]


class TestKeys:
    @pytest.fixture(autouse=True)
    def synced(self, tmp_path):
        self.notes, self.out = Notes(), Memory()
        self.notes.write("a", "A", url="one")
        self.notes.write("b", "B", url="two")
        self.sync = lambda: job(self.notes, hr.Branch(self.out, key="{url}")).sync(tmp_path)
        self.sync()

    def owners(self):
        return {key: record.id for key, record in self.out.held.items()}

    def test_a_changed_key_removes_the_old_record(self):
        self.notes.write("a", "A", url="three")
        assert self.sync().ok
        assert self.owners() == {"three": "a", "two": "b"}

    def test_keys_can_be_swapped(self):
        self.notes.write("a", "A", url="two")
        self.notes.write("b", "B", url="one")
        assert self.sync().ok
        assert self.owners() == {"two": "a", "one": "b"}

    def test_a_renamed_document_keeps_its_key(self):
        del self.notes.docs["a"]
        self.notes.write("c", "A", url="one")
        report = self.sync()
        assert counts(report) == {"added": 1, "deleted": 1, "unchanged": 1}
        assert self.owners() == {"one": "c", "two": "b"}

    def test_a_rival_is_reported_and_its_deletion_spares_the_owner(self):
        self.notes.write("c", "C", url="one")
        (failure,) = self.sync().failures
        assert failure.ids == ["c"]
        assert "key 'one' belongs to 'a'" in failure.reason
        del self.notes.docs["c"]
        assert self.sync().ok
        assert self.owners() == {"one": "a", "two": "b"}

    def test_another_job_cannot_take_a_key(self, tmp_path):
        rival = Notes()
        rival.write("c", "C", url="one")
        report = job(rival, hr.Branch(self.out, key="{url}"), name="rival").sync(tmp_path)
        assert "'a' of job 'job'" in report.failures[0].reason
        assert self.owners()["one"] == "a"

    def test_a_document_without_the_key_fails_alone(self):
        self.notes.write("c", "C")
        assert counts(self.sync()) == {"failed": 1, "unchanged": 2}


def test_one_rejected_item_of_ten_is_all_that_is_sent_again(tmp_path):
    notes, out = Notes(numbered(10)), Memory()
    out.rejects["n0003"] = [ValueError("mapping")]
    assert counts(job(notes, out).sync(tmp_path)) == {"added": 9, "failed": 1}
    out.took()
    assert job(notes, out).sync(tmp_path).ok
    assert out.took() == [("put", "n0003")]


def test_throttled_items_alone_are_sent_again(tmp_path):
    notes, out = Notes(numbered(10)), Memory()
    throttled = list(notes.docs)[::2]
    out.rejects = {id: [hr.Retry(), hr.Retry()] for id in throttled}
    assert job(notes, out).sync(tmp_path).ok
    assert out.took() == sorted(("put", id) for id in [*notes.docs, *throttled, *throttled])


def test_a_batch_that_fails_is_split_to_find_the_culprit(tmp_path):
    class Narrow(Memory):
        def put(self, records):
            if sum(len(record.text) for record in records) > 1_000_000:
                raise ValueError("request too large")
            return super().put(records)

    notes, out = Notes(dict.fromkeys(range(50), "x" * 100_000)), Narrow()
    notes.write("big", "x" * 2_000_000)
    report = job(notes, out).sync(tmp_path)
    assert counts(report) == {"added": 50, "failed": 1}
    assert report.failures[0].ids == ["big"]


def test_a_record_that_the_output_skips_is_not_sent_again(tmp_path):
    notes, out = Notes({"a": "fine"}), Memory()
    job(notes, out).sync(tmp_path)
    notes.write("a", "unfit")
    out.rejects["a"] = hr.Skip("unfit")
    assert counts(job(notes, out).sync(tmp_path)) == {"skipped": 1}
    assert counts(job(notes, out).sync(tmp_path)) == {"unchanged": 1}
    assert out.texts() == {}


def test_work_resumes_after_an_outage_in_mid_run(tmp_path):
    out = Memory()
    out.batch_records = 5
    out.faults["put"] = [None, ConnectionError(), TimeoutError(), ConnectionError()]
    assert job(Notes(numbered(20)), out, retries=hr.Retries(backoff=0.001)).sync(tmp_path).ok
    assert len(out.took()) == 20


def test_one_thread_makes_all_the_calls_to_an_output(tmp_path):
    class Watched(Memory):
        def __getattribute__(self, name):
            method = super().__getattribute__(name)
            if name not in ("open", "put", "commit", "set_identity", "close"):
                return method
            return lambda *args: threads.add(threading.get_ident()) or method(*args)

        def offers(self, method):
            return method == "identity"

    threads = set()
    assert job(Notes(numbered(20)), Watched(), workers=3).sync(tmp_path).ok
    assert len(threads) == 1
