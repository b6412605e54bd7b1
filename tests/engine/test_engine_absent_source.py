"""What must still happen, and what must not, while a source is away or refuses."""

import pytest
from engine.fakes import Feed, Memory, Notes, Tag, counts, job, misbehave, numbered

import headrace as hr


class Moody(Notes):
    def open(self, context):
        misbehave(self.faults, "open")

    def scan(self, checkpoint):
        for ref in super().scan(checkpoint):
            misbehave(self.faults, f"scan {ref.id}")
            yield ref


@pytest.mark.parametrize("where", ["open", "scan a"])
def test_a_job_loses_readers_without_its_source(tmp_path, where):
    source, output = Moody({"a": "text"}), Memory()
    job(source, output).sync(tmp_path)
    source.faults[where] = ConnectionError()
    assert not job(source, output, access=["ann"]).sync(tmp_path).ok
    assert (output.texts("ann"), output.texts("bob")) == ({"a": "text"}, {})
    source.faults.clear()
    assert job(source, output, access=["ann", "bob"]).sync(tmp_path).ok
    assert output.texts("bob") == {"a": "text"}


@pytest.mark.parametrize("where", ["open", "scan a"])
def test_records_are_closed_while_the_whole_source_is_forbidden(tmp_path, where):
    source, output = Moody({"a": "text"}), Memory()
    job(source, output).sync(tmp_path)
    source.faults[where] = [hr.Forbidden("403")]
    assert not job(source, output).sync(tmp_path).ok
    assert (output.texts(), output.texts("ann")) == ({"a": "text"}, {})
    assert job(source, output).sync(tmp_path).ok
    assert output.texts("ann") == {"a": "text"}


def test_retry_is_waited_out_in_opening_and_in_listing(tmp_path):
    source, output = Moody({"a": "one", "b": "two"}), Memory()
    source.faults = {"open": [hr.Retry()], "scan b": [hr.Retry(after=0.001)]}
    output.faults["open"] = [hr.Retry()]
    report = job(source, output).sync(tmp_path)
    assert (report.ok, counts(report), sorted(source.fetched)) == (True, {"added": 2}, ["a", "b"])


def test_a_listing_that_never_stops_asking_to_retry_deletes_nothing(tmp_path):
    source, output = Moody({"a": "one", "b": "two"}), Memory()
    job(source, output).sync(tmp_path)
    source.faults["scan b"] = hr.Retry("429")
    assert "429" in job(source, output).sync(tmp_path).problems[0]
    assert len(output.held) == 2


def test_an_integer_id_is_asked_for_as_an_integer(tmp_path):
    source, output = Feed({1: "one"}), Memory()
    job(source, output).sync(tmp_path)
    source.write(1, "two")
    source.news.append(source.ref(1))
    source.faults[1] = [ValueError()]
    assert job(source, output).sync(tmp_path).failed == 1
    assert job(source, output).sync(tmp_path).ok
    assert output.texts() == {"1": "two"}


def test_old_failures_do_not_stop_every_sync(tmp_path):
    source, output, step = Notes(numbered(60)), Memory(), Tag()
    step.faults = {f"text {n}": ValueError() for n in range(0, 60, 6)}
    limited = job(source, output, steps=[step], limits=hr.Limits(failures=2))
    for _ in range(5):
        report = limited.sync(tmp_path)
    assert (report.problems, report.failed, len(output.held)) == ([], 10, 50)
