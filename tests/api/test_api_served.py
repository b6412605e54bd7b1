"""The API as `headrace serve` runs it."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import httpx
import pytest
from project_helper import COMMAND, wait_for

import headrace as hr

PAGE = (Path(__file__).parents[2] / "docs/api.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE)


@pytest.fixture
def server(desk, monkeypatch):
    """With the manual's configuration, and tokens of its own making."""
    monkeypatch.delenv("HEADRACE_TOKEN", raising=False)
    desk.write("headrace.toml", BLOCKS[0][1])
    desk.write("docs/refunds.txt", "A refund takes thirty days.")
    command = [*COMMAND, "serve", "--json", "--port", "0", "--bulk-port", "0"]
    with (
        (desk / "serve.log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            process.bulk, process.http = (json.loads(process.stdout.readline()) for _ in range(2))
            process.tokens = {f.name: f.read_text().strip() for f in desk.path.glob(".h*/*token")}
            yield process
        finally:
            process.terminate()
    said = (desk / "serve.log").read_text() + str(process.http)
    assert not [word for word in ("Traceback", *process.tokens.values()) if word in said]


def has(found, shown):
    """The manual may leave keys out."""
    if isinstance(shown, dict):
        return all(has(found[key], value) for key, value in shown.items())
    if isinstance(shown, list):
        return len(found) == len(shown) and all(map(has, found, shown))
    return found == shown


@pytest.mark.skipif(not shutil.which("curl"), reason="the examples need curl")
def test_the_manuals_examples_run(server):
    script = "".join(f"{code}\nprintf '\\0'\n" for kind, code in BLOCKS if kind == "sh")
    script = script.replace("7390", str(server.http["port"]))
    answers = iter(subprocess.check_output(["sh", "-ec", script], text=True).split("\0"))
    for kind, code in BLOCKS:
        if kind == "sh":
            answer = next(answers)
        elif kind == "json":
            assert has(json.loads(answer), json.loads(code)), answer
    metrics = set(re.findall(r"# TYPE (headrace_\w+)", answer))
    assert metrics == set(re.findall(r"`(headrace_\w+)`", PAGE))


def test_the_bulk_port_takes_the_push_token_but_not_the_search_token(server):
    def push(token):
        options = {"job": "products", "token": server.tokens[token]}
        with hr.BulkIngester("127.0.0.1", server.bulk["port"], **options) as ingester:
            ingester.send({"id": token, "text": "tea"})

    push("push-token")
    with pytest.raises(hr.ConfigError, match="token"):
        push("search-token")
    assert [hit.id for hit in hr.search("tea")] == ["push-token"]


def test_it_stops_in_the_middle_of_a_push(server):
    stopped = Event()

    def lines():
        yield from (b'{"id": %d, "text": "tea %s"}\n' % (n, b"x" * 1000) for n in range(3000))
        stopped.wait(60)

    url = f"{server.http['url']}api/jobs/products/records"
    headers = {"Authorization": f"Bearer {server.tokens['token']}"}
    with ThreadPoolExecutor() as pool:
        pool.submit(httpx.post, url, content=lines(), headers=headers, trust_env=False)
        try:
            wait_for(lambda: hr.search("tea"))
            server.terminate()
            assert server.wait(30) == 0
        finally:
            stopped.set()
