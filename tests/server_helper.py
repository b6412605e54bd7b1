"""A supervisor in this process, with plug-ins that a test can hold up or break."""

from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from project_helper import TABLE

import headrace as hr
from headrace.server.supervisor import Supervisor

PLUGINS = """
import ctypes, os, signal, subprocess, time
from pathlib import Path
import headrace as hr

class Gated(hr.Source):
    '''Lists `count` documents, and then acts on whichever of some files exists.'''

    def __init__(self, count: int = 3):
        self.count = count

    def scan(self, checkpoint):
        with open("scans", "a") as scans:
            print("begin", os.getpid(), file=scans, flush=True)
            for n in range(self.count):
                yield hr.Document(f"d{n}", text=f"word{n}", version="1")
            if os.path.exists("crash"):
                os.kill(os.getpid(), signal.SIGKILL)
            if os.path.exists("deaf"):
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if os.path.exists("spawn"):
                Path("spawn").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
            if os.path.exists("native"):  # it keeps the interpreter's lock
                Path("holding").touch()
                ctypes.PyDLL(None).sleep(60)
            while os.path.exists("hold"):
                Path("holding").touch()
                time.sleep(0.02)
            if os.path.exists("down"):
                print("using", os.environ.get("PASSWORD"))
                raise hr.Unavailable(f"it is down for {os.environ.get('PASSWORD')}")
            print("end", os.getpid(), file=scans)

def slow(doc):
    while os.path.exists("hold"):
        Path("holding").touch()
        time.sleep(0.02)
    return doc

def dawdle(doc):
    with open(f"workers-{doc.id[0]}", "a") as workers:
        print(os.getpid(), file=workers)
    time.sleep(0.02)
    return doc

def mark(doc, password=""):
    doc.text += " first"
    return doc
"""


def job(name, *lines, source='type = "gated:Gated"', steps="[]"):
    head = f'[jobs.{name}]\nsource = {{ {source} }}\nsteps = {steps}\noutputs = ["table"]\n'
    return head + "".join(f"{line}\n" for line in lines)


def folder_job(name, *lines, steps='["extract"]'):
    return job(name, *lines, source=f'type = "files", path = "{name}"', steps=steps)


def configure(desk, *tables):
    if not (desk / "gated.py").exists():
        desk.write("gated.py", PLUGINS)
    desk.write("headrace.toml", TABLE + "".join(tables))


def scans(desk):
    file = desk / "scans"
    return [line.split() for line in file.read_text().splitlines()] if file.exists() else []


def has_ended(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    return True


def texts(desk):
    """Like `desk.texts`, but also before the table exists."""
    made = desk.sql("SELECT 1 FROM sqlite_master WHERE name = 'documents'")
    return desk.texts() if made else {}


@pytest.fixture
def supervise(desk):
    """Starts a supervisor, in place of the one before."""
    with ExitStack() as running:

        def start(*tables):
            running.close()
            if tables:
                configure(desk, *tables)
            return running.enter_context(Supervisor(hr.Project()))

        yield start
