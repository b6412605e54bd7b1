"""Pushed records stay in step through odd records and the operator's other doings."""

import os
import random
import signal
from decimal import Decimal

import pytest
from bulk_helper import notes
from project_helper import wait_for

import headrace as hr
from headrace.ledger import locked

SLOW = """
    import random, time

    def step(doc):
        time.sleep(random.random() / 500)
        return doc
"""


def test_any_mix_of_updates_ends_as_if_applied_one_by_one(served, desk):
    desk.write("slow.py", SLOW)
    served.configure('steps = ["slow:step"]')
    served.start()
    chance, expected = random.Random(1), {}
    for round in range(3):
        with served.ingesting() as ingester:
            for n in range(1500):
                id, mode = str(chance.randrange(200)), chance.choice(["replace", "delete"])
                ingester.send({"id": id, "text": f"{round} {n}"}, mode=mode)
                expected[id] = mode == "replace" and f"{round} {n}"
                if n % 100 == 0:
                    ingester.request_status()
        assert desk.texts() == {id: text for id, text in expected.items() if text}


@pytest.mark.parametrize(("access", "found"), [("", []), ('access = "public"', ["a"])])
def test_a_record_that_loses_its_access_gets_the_jobs(served, desk, access, found):
    served.configure(access)
    served.start().push({"id": "a", "text": "tea", "access": ["ann"]})
    served.push({"id": "a", "text": "tea"})
    assert desk.found("tea", "--as", "ann") == desk.found("tea", "--as", "bob") == found


def test_an_update_that_cannot_be_merged_holds_up_no_other(served, desk):
    served.configure("retries = { patience = 3 }")
    served.start().push({"id": "a", "text": "tea", "n": 1})
    status = served.push({"id": "a", "n": Decimal("sNaN"), "mode": "append"}, {"id": "b"})
    assert (status.added, status.rejected, sorted(desk.texts())) == (1, 1, ["a", "b"])
    assert served.errors[0][0]["id"] == "a"


def test_a_refused_record_that_cannot_be_read_back_is_still_reported(served, desk):
    status = served.start().push({"id": "a", "grid": {(1, 2): "x"}}, {"id": "b"})
    assert (status.state, status.rejected, list(desk.texts())) == ("finished", 1, ["b"])
    assert served.errors[0][0]["id"] == "a" and "must be text" in served.errors[0][1]


def test_a_job_that_missed_some_pushes_catches_up(served, desk):
    def serve_as(job, *records):
        source = 'source = { type = "push", collection = "load" }'
        table = f'[outputs.table]\ntype = "sqlite"\npath = "{"out" if job == "load" else job}.db"\n'
        desk.write("headrace.toml", f'{table}[jobs.{job}]\n{source}\noutputs = ["table"]')
        served.start()
        served.push(*records, job=job)
        served.push(job=job)
        served.stop()
        desk.sync()

    serve_as("load", {"id": "a"})
    serve_as("renamed", {"id": "b"})
    serve_as("load")
    assert sorted(desk.texts()) == ["a", "b"]


def test_the_inbox_is_emptied_while_deletions_are_held(served, desk):
    served.start().push(*notes(30))
    hr.Collection("load").drop()
    for _ in range(6):
        served.push({"id": "big", "text": "tea", "noise": os.urandom(1 << 20)})
    assert "held" in served.log
    served.stop()
    assert (desk / ".headrace/store.db").stat().st_size < 5 << 20


def test_a_deletion_that_an_output_refuses_holds_up_no_other_record(served, desk):
    served.start().push({"id": "a"})
    refusal = "WHEN old.id = 'a' BEGIN SELECT RAISE(ABORT, 'no'); END"
    desk.sql(f"CREATE TRIGGER t BEFORE DELETE ON documents {refusal}")
    assert served.push({"id": "a", "mode": "delete"}).rejected == 1
    for _ in range(6):
        served.push({"id": "big", "text": "tea", "noise": os.urandom(1 << 20)})
    served.stop()
    assert (desk / ".headrace/store.db").stat().st_size < 5 << 20
    desk.sql("DROP TRIGGER t")
    desk.sync()
    assert list(desk.texts()) == ["big"]


def test_a_failure_is_reported_even_if_the_command_line_delivered_the_record(served, desk):
    desk.write("picky.py", "def step(doc):\n    assert not doc.text\n    return doc")
    served.configure('steps = ["picky:step"]')
    served.start().push({"id": "a"})
    with served.ingesting() as ingester:
        with locked(desk / ".headrace", "job 'load'", wait=True):
            ingester.send({"id": "a", "text": "bad"})
            wait_for(lambda: ingester.status.queued)
            served.process.send_signal(signal.SIGSTOP)
        desk.sync(status=1)
        served.process.send_signal(signal.SIGCONT)
    assert len(served.errors) == 1


def test_a_client_is_told_when_its_job_is_taken_away(served, desk):
    with (
        pytest.raises(hr.Unavailable, match="no longer served"),
        served.start().ingesting() as ingester,
    ):
        desk.write("headrace.toml", '[jobs.other]\nsource = { type = "push" }')
        wait_for(lambda: ingester.send({"id": "a"}))


def test_a_deleted_collection_takes_what_waits_for_it_along(served, desk):
    served.start().push({"id": "a"})
    served.push({"id": "uncommitted"}, transaction="t")
    with locked(desk / ".headrace", "collection 'load'", wait=True), served.ingesting() as ingester:
        ingester.send({"id": "queued"})
        wait_for(lambda: ingester.status.queued)
        served.crash()
        ingester.cancel()
    desk.run("collection", "delete", "load", "--all")
    with pytest.raises(hr.ConfigError, match="collection was deleted"):
        served.start().push(transaction="t", finish="commit")
    served.push()
    assert not served.stored()


def test_the_history_holds_only_runs_that_did_something(served, desk):
    served.start().push()
    for note in notes(2):
        served.push(note)
        with locked(desk / ".headrace", "job 'load'", wait=True):  # the server is idle
            pass
    assert desk.run("status").out.count("no documents") == 1  # the very first
