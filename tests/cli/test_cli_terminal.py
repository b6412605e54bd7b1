"""Signals, pipes, terminals and start-up."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from project_helper import COMMAND, wait_for

STALLING = """
    import os, pathlib, time

    def stall(doc):
        if doc.id == "n3.txt" and not os.path.exists("go"):
            pathlib.Path("pid.part").write_text(str(os.getpid()))
            os.rename("pid.part", "pid")
            while not os.path.exists("go"):
                time.sleep(0.01)
        return doc
"""


@pytest.fixture
def stalling(desk):
    """Starts a sync that cannot end until there is a file `go`."""
    desk.fill("docs", 8)
    desk.write("my_steps.py", STALLING)
    desk.configure('steps = ["extract", "my_steps:stall"]', "workers = 2", "limits.seconds = 30")
    started = []

    def start(**streams):
        started.append(subprocess.Popen([*COMMAND, "sync"], **streams))
        return started[-1]

    yield start
    desk.write("go", "")
    for process in started:
        process.wait()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_sync_cleanly(desk, stalling, number):
    process = stalling(
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job ignores it
    )
    wait_for((desk / "pid").exists)
    process.send_signal(number)
    assert (
        process.communicate()[1] == "Stopped. Nothing is lost: the next sync goes on from here.\n"
    )
    assert process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int((desk / "pid").read_text()), 0)
    assert "cut short" in desk.run("status", status=1).out
    desk.write("go", "")
    desk.sync()
    assert len(desk.texts()) == 8
    desk.run("verify")


def test_a_terminal_shows_a_bar_and_then_the_summary(desk, stalling):
    ours, theirs = pty.openpty()
    process = stalling(stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "80"})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen, suppress(OSError):  # raised at the end
        while piece := screen.read(4096):
            shown += piece
            if re.search(rb"[1-7] of 8, [\d,]+ a second", shown):
                desk.write("go", "")
    assert process.wait() == 0
    assert (desk / "go").exists()
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # the cursor is back
    assert b"docs: 8 added" in shown.splitlines()[-1]


def test_control_characters_stay_text(desk):
    name = "a\x1b[2J\n\u202e"
    desk.write(f"docs/{name}.txt", "apple \x1b]0;title\x07 pie")
    (desk / f"docs/{name}.bin").write_bytes(bytes(range(256)))
    commands = [
        ("sync", "docs", "--dry-run"),
        ("sync", "docs"),
        ("search", "apple"),
        ("status",),
        ("explain", f"{name}.txt"),
    ]
    for words in commands:
        outcome = desk.run(*words)
        assert r"a\x1b[2J\n\u202e" in outcome.out + outcome.err
        assert (outcome.out + outcome.err).replace("\n", "").isprintable()
    assert desk.found("apple") == [f"{name}.txt"]
    assert "\x1b" not in desk.run(name, status=2).err


def test_an_ascii_terminal(desk, monkeypatch):
    desk.write("docs/é.txt", "apple 日本")
    desk.sync("docs")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"\xe9.txt" in desk.spawn("search", "apple").out


def test_a_closed_pipe_is_quiet_but_no_success(desk):
    desk.write("docs/a.txt", "one")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "sync", "docs", "--json"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_sync_without_changes_loads_nothing_heavy(desk):
    desk.fill("docs", 3)
    desk.sync("docs")
    program = (
        "import sys, headrace.cli; assert not headrace.cli.main(['sync']); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"rich", "tantivy", "numpy", "pypdfium2", "wcmatch", "importlib.metadata", "subprocess"}
    assert heavy.isdisjoint(loaded)
