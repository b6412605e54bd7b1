"""Real deaths of real processes, and disks that are really full."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from engine import unruly
from engine.fakes import Memory, counts, job, numbered

import headrace as hr


def start(folder, texts, how, number=0, state=None):
    state = state or folder / "state"
    command = [sys.executable, unruly.__file__, folder, state, how, str(number)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with process.stdin:
        json.dump(texts, process.stdin)
    return process


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def assert_recovers(texts, outputs, state):
    again = unruly.job(texts, outputs)
    report = again.sync(state, confirm_deletes=True)
    assert report.ok, report
    for output in outputs:
        output.open(hr.Context("job", state))
        with closing(output):
            assert sorted((r.id, r.text) for r in output.records()) == sorted(texts.items())
    assert counts(again.sync(state)) == {"unchanged": len(texts)}


@pytest.mark.parametrize("commit", [1, 2, 5, 11, 14])
def test_kill_9_right_after_a_commit_leaves_no_orphan_and_no_later_version(tmp_path, commit):
    first = numbered(40)
    unruly.job(first, unruly.outputs(tmp_path)).sync(tmp_path / "state")
    second = numbered(30, "new") | dict.fromkeys(list(first)[:30], "second")
    with start(tmp_path, second, "die", commit) as process:
        assert process.wait() == -signal.SIGKILL
    assert hr.Ledger(tmp_path / "state").status()[0].unfinished
    assert_recovers(first, unruly.outputs(tmp_path), tmp_path / "state")


def test_kill_9_from_outside_frees_the_lock_and_loses_nothing(tmp_path):
    ledger = hr.Ledger(tmp_path / "state")
    ledger.install()
    for turn in range(3):
        texts = dict.fromkeys(numbered(5000), f"turn {turn}")
        with start(tmp_path, texts, "dawdle") as process:
            try:
                wait_until(
                    lambda text=f"turn {turn}", id=f"n{20 + turn * 7:04}": any(
                        story.version == text for story in ledger.lookup(id)
                    )
                )
                with pytest.raises(hr.Unavailable, match="in use by another run"):
                    unruly.job(texts, unruly.outputs(tmp_path)).sync(ledger.state)
            finally:
                process.kill()
    assert_recovers(numbered(25), unruly.outputs(tmp_path), ledger.state)


def bulky(full):
    """Long ids fill the ledger before the output, and long texts the other way round."""
    if full == "state":
        return {f"{n}{'x' * 500}": "text" for n in range(2000)}
    return {str(n): f"{n} " * 2000 for n in range(400)}


@pytest.fixture
def small_disk(tmp_path):
    """A file system of one megabyte, or None where mounting is not allowed."""
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield None
        return
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("mounted", [True, False])
@pytest.mark.parametrize(("full", "file"), [("state", "ledger.db"), ("output", "out.db")])
def test_a_full_disk_is_reported_and_made_good(tmp_path, small_disk, mounted, full, file):
    disk = small_disk if mounted else None
    places = {"state": tmp_path, "output": tmp_path} | {full: disk or tmp_path}
    state, limit = places["state"] / "state", 1 << (30 if disk else 20)
    with start(places["output"], bulky(full), "limit", limit, state) as process:
        assert file in process.stdout.read()
    assert process.returncode == 0
    if disk:
        subprocess.run(["mount", "-o", "remount,size=64m", disk], check=True)
    half = dict(list(bulky(full).items())[::2])
    assert_recovers(half, unruly.outputs(places["output"])[:1], state)


def is_running(pid):
    try:
        os.kill(int(pid), 0)
        stat = Path("/proc", pid, "stat")  # in a container, orphans may stay as zombies
        return not (stat.exists() and ") Z " in stat.read_text())
    except (ProcessLookupError, FileNotFoundError):
        return False


@pytest.mark.parametrize(
    ("source", "order", "reason"),
    [
        (unruly.Texts, "hang", "no result within 1 s"),
        (unruly.Texts, "spawn", "no result within 1 s"),
        (unruly.Texts, "fork", "no result within 1 s"),
        (unruly.Texts, "allocate", "ran out of memory"),
        (unruly.Texts, "segfault", "Segmentation fault"),
        (unruly.Texts, "exit", "exit status 3"),
        (unruly.PortableTexts, "hang", "no result within 1 s"),
        (unruly.PortableTexts, "allocate", "ran out of memory"),
        (unruly.PortableTexts, "segfault", "Segmentation fault"),
        (unruly.PortableTexts, "exit", "exit status 3"),
    ],
)
def test_a_step_that_takes_its_worker_down_costs_one_document(tmp_path, source, order, reason):
    (pids := tmp_path / "pids").mkdir()
    texts = dict.fromkeys(numbered(12), f"behave {pids}") | {"n0005": f"{order} {pids}"}
    limits = hr.Limits(seconds=1 if "1 s" in reason else 60, memory_mb=256)
    report = job(source(texts), Memory(), steps=[unruly.obey], limits=limits).sync(tmp_path / "s")
    assert counts(report) == {"added": 11, "failed": 1}
    assert report.failures[0].ids == ["n0005"]
    assert report.failures[0].reason.startswith("obey: ")
    assert reason in report.failures[0].reason
    wait_until(lambda: not any(is_running(pid.name) for pid in pids.iterdir()))


def test_a_document_that_keeps_taking_workers_down_is_set_aside(tmp_path):
    crashing = job(unruly.Texts({"a": f"exit {tmp_path}"}), Memory(), steps=[unruly.obey])
    reports = [crashing.sync(tmp_path / "s", full=full) for full in (False, False, False, True)]
    assert [(r.failed, r.fetched) for r in reports] == [(1, 1), (1, 1), (1, 0), (1, 1)]


def test_a_step_that_no_worker_can_load_says_what_to_do(tmp_path):
    local = hr.step(isolated=True)(lambda doc: doc)
    report = job(unruly.Texts({"a": "A"}), Memory(), steps=[local]).sync(tmp_path)
    assert "isolated=False" in report.problems[0]
