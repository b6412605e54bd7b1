"""Pushing JSON Lines."""

import codecs
import gzip
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from api_helper import PUSH_JOB
from project_helper import wait_for

import headrace as hr

STEPS = """
    import os, time

    def picky(doc):
        while os.path.exists("closed"):
            time.sleep(0.01)
        if doc.id == "boom":
            raise ValueError("no thanks")
        return doc
"""
TEA = '{"id": "a", "text": "thé vert"}\r\n\r\n{"id": 2, "text": "thé noir"}'


@pytest.fixture
def load(api, desk):
    desk.write("my_steps.py", STEPS)
    desk.write("headrace.toml", PUSH_JOB + 'steps = ["my_steps:picky"]')
    return api.start()


def test_records_are_searchable_once_the_answer_comes(load):
    receipt = load.push({"id": "tea", "text": "green", "price": 4}, token=load.token("push"))
    assert receipt == {"added": 1, "queued": 0, "rejected": 0, "skipped": 0, "rejections": []}
    load.push({"id": "tea", "price": 5}, mode="partial")
    assert hr.search("green")[0].fields["price"] == 5
    load.push({"id": "tea", "mode": "delete"})
    assert load.found("green") == [] and load.push()["added"] == 0


def test_bad_lines_are_reported_by_number_and_harm_no_other(load):
    lines = ['{"id": "a", "text": "tea"}', "{oops", "", '{"text": "tea"}', '{"id": "boom"}']
    lines += [json.dumps({"id": "x" * 5000}), '{"id": "b", "text": "tea"}']
    receipt = load.post("jobs/load/records", body="\n".join(lines), status=422)
    assert (receipt["added"], receipt["rejected"]) == (2, 4)
    reasons = {rejection["line"]: rejection["reason"] for rejection in receipt["rejections"]}
    assert list(reasons) == [2, 4, 5, 6]
    assert "no id" in reasons[4] and "no thanks" in reasons[5] and "line 2" in receipt["error"]
    assert load.found("tea") == ["a", "b"]


@pytest.mark.parametrize(
    "body",
    [codecs.BOM_UTF8 + TEA.encode(), TEA.encode("utf-16"), TEA.encode("cp1252")],
    ids=["mark", "utf-16", "western"],
)
def test_files_as_people_save_them(load, body):
    pieces = (body[start : start + 3] for start in range(0, len(body), 3))
    load.post("jobs/load/records", body=pieces, status=200)
    assert sorted(hit.text for hit in hr.search("thé")) == ["thé noir", "thé vert"]


def test_what_is_not_json_lines_is_refused(load):
    for body, cause in [('[{"id": 1}]', "one JSON value"), (gzip.compress(b"{}"), "compressed")]:
        assert cause in load.post("jobs/load/records", body=body, status=400)["error"]


def test_a_transaction_spans_requests(load):
    assert load.push({"id": "a", "text": "tea"}, transaction="t")["queued"] == 1
    load.push({"id": "b", "text": "tea"}, transaction="other")
    assert load.found("tea") == []
    load.push(transaction="other", end="rollback")
    assert load.push({"id": "c", "text": "tea"}, transaction="t", end="commit")["added"] == 2
    assert load.found("tea") == ["a", "c"]
    assert "needs transaction" in load.push(end="commit", status=400)["error"]


def test_a_body_that_breaks_off_commits_nothing(load):
    def lines():
        yield from (b'{"id": %d, "text": "tea %s"}\n' % (n, b"x" * 9000) for n in range(3000))
        raise OSError("the sender's disk failed")

    with pytest.raises(Exception, match="disk failed"):
        load.post("jobs/load/records", body=lines(), transaction="t", end="commit")

    def refusal():
        return load.push(transaction="t", end="commit", status=400)["error"]

    wait_for(lambda: "cut short" in refusal())
    assert load.found("tea") == []


def test_a_full_inbox_holds_the_sender_back(load, desk):
    closed, sent, megabytes = desk.write("closed", ""), threading.Semaphore(0), 150

    def lines():
        for _ in range(megabytes):
            sent.release()
            yield b'{"id": "same", "fields": {"pad": "%s"}}\n' % os.urandom(1 << 19).hex().encode()

    with ThreadPoolExecutor() as pool:
        pushing = pool.submit(load.post, "jobs/load/records", body=lines(), status=200)
        taken = sent.acquire(timeout=30)
        while sent.acquire(timeout=1):
            taken += 1
        assert load.found("anything") == []  # other requests go on
        closed.unlink()
        assert pushing.result()["added"] == megabytes
    assert taken < megabytes


def test_a_paused_job_takes_nothing(load):
    load.post("jobs/load/pause")
    assert "resume it" in load.push({"id": "a"}, status=409)["error"]


def test_only_a_push_job_takes_records(api, desk):
    desk.configure(source='path = "."')
    assert "takes no pushed" in api.start().post("jobs/docs/records", status=400)["error"]
