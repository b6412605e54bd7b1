"""Watching and steering jobs."""

import shutil

import pytest
from api_helper import TOKEN
from project_helper import TABLE, wait_for
from prometheus_client.parser import text_string_to_metric_families

from headrace.ledger import Book

PICKY = """
    import os

    def picky(doc):
        if "bad" in doc.id and os.path.exists("angry"):
            raise ValueError(doc.id[:4])
        return doc
"""


@pytest.fixture
def docs(api, desk):
    desk.fill("docs", 30)
    desk.configure('access = ["ann"]', 'access_mode = "override"', outputs='["index", "table"]')
    return api.start()


def test_a_run_shows_in_the_job_and_its_reports(docs):
    [job] = docs.get("jobs")["jobs"]
    assert (job["job"], job["state"], job["documents"], job["runs"]) == ("docs", "idle", 0, [])
    job = docs.finish("docs")
    assert (job["documents"], job["ok"], job["runs"][0]["added"]) == (30, True, 30)
    docs.desk.write("docs/new.txt", "new")
    assert docs.finish("docs")["documents"] == 31
    assert [run["added"] for run in docs.get("jobs", runs=5)["jobs"][0]["runs"]] == [1, 30]
    assert docs.get("jobs/docs/runs")[1]["steps"]["extract"]["ran"] == 30


def test_polling_counts_a_resting_job_once(docs, monkeypatch):
    docs.finish("docs")
    count, counted = Book.count, []
    monkeypatch.setattr(Book, "count", lambda b, of=None: counted.append(of) or count(b, of))
    assert [docs.get("jobs/docs")["documents"] for _ in range(3)] == [30] * 3
    assert None not in counted
    docs.desk.write("docs/new.txt", "new")
    docs.desk.sync()
    assert docs.get("jobs/docs")["documents"] == 31


def test_progress_cancel_pause_and_resume(api, desk):
    desk.fill("docs", 3)
    desk.write("slow.py", "import time\ndef wait(doc):\n    time.sleep(60)")
    desk.configure('steps = ["slow:wait"]')
    api.start().post("jobs/docs/run")
    wait_for(lambda: api.get("jobs/docs")["progress"])
    assert api.get("jobs/docs")["state"] == "running"
    api.post("jobs/docs/cancel")
    wait_for(lambda: api.get("jobs/docs")["state"] == "idle")
    assert api.post("jobs/docs/pause")["state"] == "paused"
    assert api.post("jobs/docs/resume")["state"] == "idle"


def test_failures_are_grouped_paged_and_retried(api, desk):
    for name in ("bad1a", "bad1b", "bad1c", "bad2", "good"):
        desk.write(f"docs/{name}.txt", name)
    desk.write("my_steps.py", PICKY)
    angry = desk.write("angry", "")
    desk.configure('steps = ["my_steps:picky"]')
    assert api.start().finish("docs")["ok"] is False
    first, second = api.get("jobs/docs/failures")["failures"]
    assert (first["count"], second["count"]) == (3, 1) and "bad1" in first["reason"]

    page = api.get("jobs/docs/documents", reason=first["reason"], limit=2)
    rest = api.get("jobs/docs/documents", reason=first["reason"], limit=2, after=page["next"])
    ids = sorted(doc["id"] for doc in page["documents"] + rest["documents"])
    assert (ids, rest["next"]) == (["bad1a.txt", "bad1b.txt", "bad1c.txt"], None)

    angry.unlink()
    assert api.finish("docs", "retry")["ok"]
    assert api.get("jobs/docs/failures")["failures"] == []


def test_held_deletions_are_reviewed_and_confirmed(docs, desk):
    docs.finish("docs")
    assert (
        "holds no" in docs.post("jobs/docs/held/confirm", body={"review": "x"}, status=409)["error"]
    )
    for number in range(25):
        (desk / f"docs/n{number}.txt").unlink()
    assert docs.finish("docs")["held"] == 25
    page = docs.get("jobs/docs/held", limit=20)
    rest = docs.get("jobs/docs/held", after=page["next"])
    assert page["ids"] + rest["ids"] == sorted(f"n{number}.txt" for number in range(25))
    assert (page["count"], rest["next"], rest["review"]) == (25, None, page["review"])

    shutil.rmtree(desk / "docs")  # between the review and the click
    (desk / "docs").mkdir()
    job = docs.finish("docs", "held/confirm", body={"review": page["review"]})
    assert (job["documents"], job["held"], len(desk.texts())) == (5, 5, 5)
    stale = docs.post("jobs/docs/held/confirm", body={"review": page["review"]}, status=409)
    assert "changed" in stale["error"]


def test_verify_finds_and_repairs_drift(docs, desk):
    docs.finish("docs")
    desk.sql("DELETE FROM documents WHERE id = 'n1.txt'")
    assert [drift["missing"] for drift in docs.post("jobs/docs/verify", status=200)] == [0, 1]
    assert docs.get("jobs/docs")["ok"] is False
    assert docs.post("jobs/docs/verify", repair=True, status=200)[1]["repaired"]
    assert len(desk.texts()) == 30 and docs.get("jobs/docs")["ok"]


def test_explain(docs):
    docs.finish("docs")
    [told] = docs.get("explain", id="n1.txt")
    assert (told["story"]["state"], told["allowed"]) == ("indexed", None)
    assert docs.get("explain", id="n1.txt", user="ann")[0]["allowed"] is True
    assert docs.get("explain", id="n1.txt", user="bob")[0]["allowed"] is False
    assert docs.get("explain", id="unknown") == []


def test_the_pipeline_shows_shared_steps_once(api, desk):
    job = """
        [jobs.docs]
        source = { type = "files", path = "." }
        outputs = [{ to = "index", steps = ["chunk"] }, "table"]
    """
    desk.write("headrace.toml", TABLE + job)

    def shape(node):
        return {f"{node['kind']} {node['name']} {node['type']}": [*map(shape, node["next"])]}

    chunks = {"step chunk chunk": [{"output index index": []}]}
    tree = api.start().get("jobs/docs/pipeline")
    assert shape(tree) == {
        "source files files": [{"step extract extract": [chunks, {"output table sqlite": []}]}]
    }
    assert tree["detail"] == str(desk.path)


@pytest.mark.parametrize(("name", "spelled"), [("a/b", "a%2Fb"), ("50%2F é", "50%252F%20%C3%A9")])
def test_a_job_may_have_any_name(api, desk, name, spelled):
    desk.write("headrace.toml", f'[jobs."{name}"]\nsource = {{ type = "files", path = "." }}')
    assert api.start().get(f"jobs/{spelled}")["job"] == name
    assert api.post(f"jobs/{spelled}/pause")["paused"]


def test_an_unknown_job_gets_a_suggestion(docs):
    assert "did you mean 'docs'" in docs.get("jobs/dosc/held", status=404)["error"]


def test_metrics_and_health(docs):
    docs.finish("docs")
    assert docs.client.get("/health").json() == {"status": "ok"}
    docs.desk.write("headrace.toml", "[jobs")
    wait_for(lambda: docs.get("jobs")["problem"])
    text = docs.client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["headrace_job_documents", "docs"] == 30
    assert values["headrace_job_outcomes_total", "docs", "added"] == 30
    assert values["headrace_job_ok", "docs"] == values["headrace_job_runs_total", "docs"] == 1
    assert values["headrace_config_ok",] == 0


def test_a_confirmation_without_a_body_is_told_so(docs):
    assert "JSON body" in docs.post("jobs/docs/held/confirm", status=400)["error"]


def test_a_monitor_may_ask_for_health_with_head(docs):
    assert docs.call("HEAD", "/health", status=200, token=None) is None
