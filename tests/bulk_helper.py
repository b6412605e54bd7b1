"""A real `headrace serve`, in a process of its own."""

import json
import signal
import subprocess
from contextlib import contextmanager

import pytest
from project_helper import COMMAND, TABLE

import headrace as hr

TOKEN = "the-token-of-the-tests"


class Served:
    """The job `load`, which takes pushes into the embedded index and a table."""

    def __init__(self, desk):
        self.desk, self.process, self.port = desk, None, 0
        self.errors = []

    def configure(self, *lines, outputs='["index", "table"]', above=""):
        job = f'[jobs.load]\nsource = {{ type = "push" }}\noutputs = {outputs}\n'
        self.desk.write("headrace.toml", TABLE + above + job + "\n".join(lines))

    def start(self, *options):
        if not (self.desk / "headrace.toml").exists():
            self.configure()
        command = [*COMMAND, "serve", "--json", "--port", "0", "--bulk-port", "0", *options]
        with (self.desk / "serve.log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        line = self.process.stdout.readline()
        assert line, self.log
        self.port, self.url = json.loads(line)["port"], json.loads(line)["url"]
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.stdout.close()
        return self.process.wait(30)

    def crash(self):
        self.stop(signal.SIGKILL)

    @property
    def log(self):
        return (self.desk / "serve.log").read_text()

    def ingester(self, **options):
        options = {"job": "load", "on_error": lambda *error: self.errors.append(error)} | options
        return hr.BulkIngester("127.0.0.1", self.port, **options)

    @contextmanager
    def ingesting(self, **options):
        with self.ingester(**options) as ingester:
            yield ingester

    def push(self, *records, finish="end", **options):
        with self.ingester(**options) as ingester:
            for record in records:
                ingester.send(record)
            return getattr(ingester, finish)()

    def stored(self):
        return {doc.id: doc for doc in hr.Collection("load").documents()}


@pytest.fixture
def served(desk, monkeypatch):
    """Not yet started."""
    monkeypatch.setenv("HEADRACE_TOKEN", TOKEN)
    served = Served(desk)
    yield served
    if served.process:
        served.crash()
        assert "Traceback" not in served.log and TOKEN not in served.log


def notes(count, start=0, text="note"):
    return [{"id": f"n{n}", "text": f"{text} number{n}"} for n in range(start, start + count)]
