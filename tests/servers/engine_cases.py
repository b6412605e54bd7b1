"""The cases for the engines that are reached over HTTP."""

import json
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import httpx
import pytest
from http_helper import Front
from project_helper import wait_for

from servers.store_cases import MAP, Bench, Store, StoreCases, note, notes, said

ROOT = Path(__file__).parents[2]
_numbers = count()


class Engine(Store):
    type = ""
    noun = "index"
    base = ""
    """The path of the server's API."""
    credentials = {}
    headers = {}

    def __init__(self, server):
        self.server, self.name = server, f"test{time.time_ns()}-{next(_numbers)}"

    def settings(self, port=None):
        url = f"http://127.0.0.1:{port or self.server.port}{self.base}"
        return {"type": self.type, "url": url, self.noun: self.name, **self.credentials}

    def call(self, method, path, body=None, **parameters):
        url = f"{self.settings()['url']}{path}"
        options = {"params": parameters, "headers": self.headers, "timeout": 120, "verify": False}
        answer = httpx.request(method, url, json=body, **options)
        assert answer.is_success, answer.text
        return answer.json()

    def refresh_seldom(self):
        """Put off the moment at which searches see writes, if the engine has one."""


def sends(request):
    """Whether it carries records, rather than a question or a note."""
    return b"text of" in request.body


class EngineCases(StoreCases):
    @pytest.fixture
    def front(self, store):
        """Stands before the server. Set its `fault` to answer some requests in its stead."""
        with Front(lambda request: front.fault(request) or request.forward(port)) as front:
            port, front.fault = store.server.port, lambda request: None
            yield front

    def test_a_request_that_is_too_large_is_split(self, bench, front):
        front.fault = lambda request: len(request.body) > 1e6 and (413, b"")
        docs = notes(50, text="word " * 20_000)
        docs.insert(20, note("big", "word " * 400_000))
        report = bench.sync(docs, port=front.port, ok=False)
        assert (report.added, report.failed) == (50, 1)
        assert "big" in said(report) and "too large" in said(report)
        assert len(bench.texts()) == 50

    def test_too_many_requests_slow_it_down(self, bench, front):
        moments = []

        def busy_twice(request):
            if sends(request):
                moments.append(time.monotonic())
                return len(moments) <= 2 and (429, {}, {"Retry-After": "0.3"})
            return None

        front.fault = busy_twice
        assert bench.sync(notes(10), port=front.port).added == 10
        assert moments[2] - moments[0] >= 0.6

    def test_a_batch_is_shared_by_requests_until_one_is_turned_away(self, bench, front):
        counts = []

        def busy_once(request):
            if sends(request):
                counts.append(request.body.count(b"text of"))
                return len(counts) == 1 and (429, {})
            return None

        front.fault = busy_once
        assert bench.sync(notes(400), port=front.port, connections=2).added == 400
        assert counts == [200, 200, 400]
        assert len(bench.texts()) == 400

    def test_a_write_whose_answer_is_lost_is_not_confirmed(self, bench, store, front):
        front.fault = lambda r: sends(r) and r.forward(store.server.port) and (502, b"<html>")
        assert "502" in said(bench.sync(notes(3), port=front.port, patience=0.1, ok=False))
        bench.sync(notes(2))
        assert bench.texts() == ["text of n0", "text of n1"]

    def test_an_index_dropped_in_mid_sync_is_noticed(self, bench, store):
        output = bench.output(batch_records=5)
        put = output.put

        def dropping(records):
            if any(record.id == "n9" for record in records):
                store.drop()
            return put(records)

        output.put = dropping
        assert "during the sync" in said(bench.sync(notes(10), output, ok=False))
        bench.sync(notes(10))
        assert len(bench.texts()) == 10

    @pytest.mark.parametrize("call", ["set_access", "delete"])
    def test_what_is_taken_away_is_out_of_searches_before_it_is_confirmed(self, bench, store, call):
        """Closing is too late: a session stays open, and a process may die first."""
        bench.sync(notes(2))
        store.refresh_seldom()
        output = bench.output()
        output.close = lambda: None
        bench.sync([note("n0"), *[note("n1", access=["bob"])] * (call == "set_access")], output)
        assert len(bench.found(["ann"])) == 1
        type(output).close(output)

    def test_a_slow_index_holds_up_no_other(self, bench, store, front, tmp_path):
        release = threading.Event()
        front.fault = lambda request: request.method != "GET" and not release.wait(60)
        slow = Bench(store, tmp_path / "slow")
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(slow.sync, notes(1), name="slow", port=front.port)
            wait_for(lambda: any(request.method != "GET" for request in front.requests))
            try:
                pool.submit(bench.sync, notes(1)).result(30)
            finally:
                release.set()
            waiting.result()

    def test_deletions_arrive_though_vectors_cannot_be_added(self, bench, store, front):
        bench.sync(notes(20))
        front.fault = lambda r: b"vector" in r.body + r.path.encode() and (403, {})
        docs = notes(19, vector=[1.0, 2.0])
        [problem] = bench.sync(docs, port=front.port, batch_records=4, ok=False).problems
        assert "403" in problem or "vectors need" in problem
        assert len(store.documents()) == 19

    def test_map_needs_an_index_that_exists(self, bench, store):
        assert "no " in bench.problem(map=MAP, **{store.noun: "absent"})

    def test_the_manual_works(self, store, desk, monkeypatch):
        """Its first configuration and its query, at this server."""
        page = (ROOT / f"docs/outputs/{store.type}.md").read_text()
        configuration, query = (
            re.search(rf"```{fence}\n(.*?)```", page, re.DOTALL)[1] for fence in ("toml", "python")
        )
        url = re.search(r'url = "(.*)"', configuration)[1]

        def here(code):
            return code.replace(url, store.settings()["url"]).replace("company", store.name)

        for variable in re.findall(r"\$\{(\w+)\}", configuration):
            monkeypatch.setenv(variable, store.credentials.get("api_key", "not-checked"))
        shutil.copytree(ROOT / "examples/handbook", desk / "handbook")
        desk.write("headrace.toml", here(configuration))
        desk.run("check")
        assert desk.sync()["added"] == 4
        desk.run("verify")
        exec(here(query), names := {})
        assert "leave.html" in json.dumps(names["hits"], default=str)
