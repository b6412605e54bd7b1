"""A source with a `batch` is asked for many documents at once."""

from engine.fakes import Memory, Notes, counts, job, numbered

import headrace as hr


class Batched(Notes):
    batch = 50
    most = None

    def __init__(self, texts):
        super().__init__(texts)
        self.calls, self.error = [], None

    def fetch_many(self, refs):
        self.calls.append(len(refs))
        if self.error:
            raise self.error
        return [self.faults.get(ref.id) or self.fetch(ref) for ref in refs[: self.most]]


def test_each_answer_goes_to_its_own_document(tmp_path):
    source, out = Batched(texts := numbered(200)), Memory()
    source.faults = {"n0001": hr.Skip("dull"), "n0002": OSError(), "n0003": hr.Gone()}
    report = job(source, out).sync(tmp_path)
    assert counts(report) == {"added": 197, "skipped": 1, "failed": 1}
    assert out.texts() == {id: text for id, text in texts.items() if id not in source.faults}
    assert max(source.calls) == 50 and len(source.calls) < 20


def test_what_is_left_unanswered_is_asked_for_again(tmp_path):
    source, out = Batched(texts := numbered(30)), Memory()
    source.most = 7
    assert job(source, out).sync(tmp_path).ok
    assert (out.texts(), sorted(source.fetched)) == (texts, sorted(texts))


def test_gone_for_a_whole_call_deletes_nothing(tmp_path):
    source, out = Batched(texts := numbered(30)), Memory()
    job(source, out).sync(tmp_path)
    for id in texts:
        source.write(id, "new")
    source.error = hr.Gone()
    assert counts(job(source, out).sync(tmp_path)) == {"failed": 30}
    assert out.texts() == texts
