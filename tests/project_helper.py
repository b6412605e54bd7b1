"""A folder to work in, and the command line to work with."""

import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pytest

from headrace.cli import main

COMMAND = (sys.executable, "-m", "headrace")
TABLE = '[outputs.table]\ntype = "sqlite"\npath = "out.db"\n'


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def line(self):
        [line] = self.lines
        return line


class Desk:
    """The current folder of a test. Each command asserts its exit status, by default 0."""

    def __init__(self, path):
        self.path = path

    def __truediv__(self, name):
        return self.path / name

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text), encoding="utf-8")
        return file

    def fill(self, folder, count):
        for number in range(count):
            self.write(f"{folder}/n{number}.txt", f"note number{number}")

    def configure(self, *lines, source='path = "docs"', outputs='["table"]'):
        """One job, `docs`, with further lines of its table."""
        job = f'[jobs.docs]\nsource = {{ type = "files", {source} }}\noutputs = {outputs}\n'
        self.write("headrace.toml", TABLE + job + "\n".join(lines))

    def run(self, *words, status=0):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            try:
                found = main([str(word) for word in words])
            except SystemExit as exit:
                found = exit.code
        return _checked(Outcome(found, out.getvalue(), err.getvalue()), status)

    def spawn(self, *words, status=0, before=()):
        """In a process of its own, which imports the user's modules afresh."""
        done = subprocess.run([*before, *COMMAND, *words], capture_output=True, text=True)
        return _checked(Outcome(done.returncode, done.stdout, done.stderr), status)

    def unprivileged(self, *words, status=0):
        """File permissions bind this process, even if the tests run as root."""
        before = ()
        if os.geteuid() == 0:
            before = ("setpriv", "--bounding-set=-dac_override,-dac_read_search")
            if not shutil.which("setpriv") or subprocess.run([*before, "true"]).returncode:
                pytest.skip("root needs a working setpriv to obey file permissions")
        return self.spawn(*words, status=status, before=before)

    def sync(self, *words, status=0):
        """The report of the only job."""
        return self.run("sync", "--json", *words, status=status).line

    def found(self, *words):
        return sorted(hit["id"] for hit in self.run("search", "--json", *words).lines)

    def sql(self, statement):
        with closing(sqlite3.connect(self.path / "out.db")) as database, database:
            return database.execute(statement).fetchall()

    def texts(self):
        return dict(self.sql("SELECT id, text FROM documents"))


@pytest.fixture
def desk(tmp_path, monkeypatch):
    (tmp_path / "desk").mkdir()
    monkeypatch.chdir(tmp_path / "desk")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield Desk(Path.cwd())
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def counts(report):
    """Those that are not 0."""
    names = ("added", "updated", "unchanged", "deleted", "skipped", "failed", "held")
    return {name: report[name] for name in names if report[name]}


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def _checked(outcome, status):
    assert outcome.status == status, outcome
    assert "Traceback" not in outcome.err, outcome.err
    return outcome
