"""The HTTP API of a real supervisor, on a loopback port."""

import json
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from project_helper import COMMAND, wait_for

import headrace as hr
from headrace.bulk.server import listen
from headrace.bulk.token import Tokens
from headrace.server.http import serving
from headrace.server.supervisor import Supervisor

TOKEN = "the-token-of-the-tests"
PUSH_JOB = '[jobs.load]\nsource = { type = "push" }\n'
PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE)


class Api:
    """Each call asserts the answer's status, and returns its JSON."""

    def __init__(self, desk, stack):
        self.desk, self._stack = desk, stack

    def start(self, **options):
        project, enter = hr.Project(), self._stack.enter_context
        self.supervisor = enter(Supervisor(project))
        listener = enter(listen("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.site = enter(serving(self.supervisor, listener, Tokens(project.state), **options))
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = enter(httpx.Client(base_url=self.url, trust_env=False, timeout=60))
        return self

    def token(self, role):
        return (self.desk / f".headrace/{role}-token").read_text().strip()

    def call(self, method, path, *, status, token=TOKEN, headers={}, body=None, **params):  # noqa: B006
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | headers
        content = json.dumps(body) if isinstance(body, dict) else body
        answer = self.client.request(method, path, params=params, headers=headers, content=content)
        assert answer.status_code == status, answer.text
        assert "Traceback" not in answer.text and TOKEN not in answer.text
        return answer.json() if answer.content else None

    def get(self, path, /, *, status=200, **options):
        return self.call("GET", f"/api/{path}", status=status, **options)

    def post(self, path, /, *, status=202, **options):
        return self.call("POST", f"/api/{path}", status=status, **options)

    def push(self, *records, status=200, **options):
        lines = "".join(json.dumps(record) + "\n" for record in records)
        return self.post("jobs/load/records", body=lines, status=status, **options)

    def found(self, q, **options):
        return sorted(hit["id"] for hit in self.get("search", q=q, **options)["hits"])

    def finish(self, job, action="run", **options):
        """Start a run, and return the job once that has ended."""
        before = self.supervisor.job(job).counters.runs
        self.post(f"jobs/{job}/{action}", **options)
        wait_for(lambda: self.supervisor.job(job).counters.runs > before)
        wait_for(lambda: self.supervisor.job(job).state in ("idle", "paused"))
        return self.get(f"jobs/{job}")


@pytest.fixture
def api(desk, monkeypatch):
    """Not yet started."""
    monkeypatch.setenv("HEADRACE_TOKEN", TOKEN)
    with ExitStack() as stack:
        yield Api(desk, stack)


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
