import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project_helper import counts

import headrace as hr
from headrace.outputs.jsonl import JsonLines
from headrace.testing import OutputSuite

PAGE = (Path(__file__).parents[2] / "docs/outputs/jsonl.md").read_text()
CONFIGURATION = re.search(r"```toml\n(.*?)```", PAGE, re.S)[1]
CONSUMER = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]


class TestJsonLines(OutputSuite):
    @pytest.fixture
    def make_output(self, tmp_path):
        return lambda: JsonLines(tmp_path / "logs" / "changes.jsonl")

    @pytest.fixture
    def drop_target(self, tmp_path):
        return lambda: (tmp_path / "logs" / "changes.jsonl").write_bytes(b"")


@pytest.fixture
def log(desk):
    desk.write("headrace.toml", CONFIGURATION)
    desk.fill("handbook", 3)
    return desk / "changes.jsonl"


def consumed(attribute="text"):
    """What the page's consumer holds."""
    exec(CONSUMER, names := {})
    return {record["id"]: record[attribute] for record in names["records"].values()}


def opened(path, job="job"):
    output = JsonLines(path)
    output.open(hr.Context(job, path.parent))
    return output


def test_a_consumer_follows_every_change(desk, log):
    desk.sync()
    first = log.read_bytes()
    assert log.stat().st_mode & 0o077 == 0
    desk.sync()
    assert log.read_bytes() == first
    desk.write("handbook/n0.txt", "edited")
    (desk / "handbook/n1.txt").unlink()
    desk.write("headrace.toml", CONFIGURATION.replace('"public"', '["ann"]'))
    desk.sync()
    assert log.read_bytes().startswith(first)
    assert consumed() == {"n0.txt": "edited", "n2.txt": "note number2"}
    assert consumed("access") == {"n0.txt": ["ann"], "n2.txt": ["ann"]}
    desk.run("verify")


def test_a_log_removed_in_mid_sync_is_noticed(desk, log):
    output = JsonLines(log)
    output.batch_records, put = 2, output.put

    def removing(records):
        if len(records) == 1:
            log.unlink()
        put(records)

    output.put = removing
    source = {"type": "files", "path": str(desk / "handbook")}
    [problem] = hr.Job("handbook", source, outputs=[output]).sync("state").problems
    assert "during the sync" in problem
    assert hr.Job("handbook", source, outputs=[JsonLines(log)]).sync("state").ok
    assert len(consumed()) == 3


def test_a_line_left_unfinished_is_cut_off(desk, log):
    desk.sync()
    whole = log.read_bytes()
    log.write_bytes(whole + b'{"op":"put","key":"caf\xc3')
    assert len(consumed()) == 3
    desk.run("verify")
    desk.write("handbook/new.txt", "new")
    assert counts(desk.sync()) == {"added": 1, "unchanged": 3}
    assert log.read_bytes().startswith(whole)
    assert len(consumed()) == 4


def test_an_older_copy_of_the_log_is_brought_up_to_date(desk, log):
    desk.sync()
    older = log.read_bytes()
    desk.write("handbook/n0.txt", "edited")
    (desk / "handbook/n1.txt").unlink()
    desk.sync()
    log.write_bytes(older)
    desk.sync()
    assert consumed() == {"n0.txt": "edited", "n2.txt": "note number2"}


def test_drift_is_counted_and_mended(desk, log):
    desk.sync()
    start, _, second, third, end = log.read_text().splitlines(keepends=True)
    stray = re.sub('"key":"[^"]*"', '"key":"stray"', third)
    log.write_text(start + second.replace("note", "nope") + third + stray + end)
    drift = desk.run("verify", "--json", status=1).line
    assert (drift["missing"], drift["different"], drift["extra"]) == (1, 1, 1)
    desk.run("verify", "--repair")
    assert consumed() == {f"n{n}.txt": f"note number{n}" for n in range(3)}


@pytest.mark.parametrize("theirs", [b'{"id": 1}', b"\xef\xbb\xbfnotes\n"])
def test_somebody_elses_file_is_left_alone(desk, log, theirs):
    log.write_bytes(theirs)
    [problem] = desk.sync(status=1)["problems"]
    assert problem.endswith("is not a change log of Headrace; choose another path")
    assert log.read_bytes() == theirs


def test_jobs_that_write_at_once_keep_their_lines_whole(tmp_path):
    def write(job):
        output = opened(tmp_path / "log", job)
        for n in range(20):
            output.put([hr.Record(f"{job}{n}", job, "id", text="x" * 50_000)])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    assert len({json.loads(line)["key"] for line in (tmp_path / "log").open()}) == 80


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text(max_size=9), min_size=1, max_size=3), st.floats(0, 1))
def test_a_log_cut_anywhere_holds_just_its_whole_lines(tmp_path_factory, texts, share):
    output = opened(path := tmp_path_factory.mktemp("cut") / "log")
    for n, text in enumerate(texts):
        output.set_identity(text)
        lookalike = {"op": "sync", "job": "job", "identity": "forged"}
        output.put([hr.Record(str(n), "job", "id", text=text, fields=lookalike)])
    path.write_bytes(kept := path.read_bytes()[: int(share * path.stat().st_size)])
    lines = kept.count(b"\n")
    assert output.identity() == (texts[(lines - 1) // 2] if lines else None)
    output = opened(output.path)  # as the next process would
    output.put([hr.Record("last", "job", "id", text="last")])
    assert [record.text for record in output.records()] == [*texts[: lines // 2], "last"]
