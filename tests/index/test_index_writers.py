"""Several writers, and writers that die."""

import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import pytest

from headrace.model import Unavailable
from headrace.outputs.index import search

LARGE = 3000  # such a commit is made by a process of its own

PRELUDE = """
import itertools, pathlib, sys
from headrace.model import Context, Record
from headrace.outputs.index import Index
job = sys.argv[2]
index = Index()
index.open(Context(job, pathlib.Path(sys.argv[1])))
def commit(keys, text="word", **more):
    index.put([Record(f"{job} {key}", job, str(key), text=text, **more) for key in keys])
    index.commit()
"""


@pytest.fixture
def spawn(folder):
    processes = []

    def start(job, script):
        command = [sys.executable, "-u", "-c", PRELUDE + script, folder.parent, job]
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def count(index):
    return sum(1 for _ in index.records())


def test_processes_take_turns_while_searches_go_on(spawn, opened, folder):
    script = "index.set_identity(job)\nfor n in range(15): commit([n])\nindex.close()"
    processes = [spawn(job, script) for job in "abc"]
    found = 0
    while any(process.poll() is None for process in processes):
        before, found = found, len(search(folder, "word", limit=100))
        assert found >= before
    assert [process.returncode for process in processes] == [0, 0, 0]
    for job in "abc":
        assert (opened(job).identity(), count(opened(job))) == (job, 15)


@pytest.mark.parametrize("then", ["sys.stdin.read()", "while True: commit([0])"])
def test_neither_an_idle_nor_a_busy_process_keeps_others_out(spawn, then):
    first = spawn("first", f"commit([0])\nprint()\n{then}")
    first.stdout.readline()
    assert spawn("second", "commit([0])\nindex.close()").wait(60) == 0
    assert first.poll() is None


def test_a_forked_child_does_not_keep_the_index_locked(spawn):
    fork = "import os\ncommit([0])\nif not os.fork(): sys.stdin.read(); os._exit(0)\n"
    assert spawn("first", fork + "index.close()").wait(60) == 0
    assert spawn("second", "commit([0])\nindex.close()").wait(60) == 0


def test_threads_neither_lose_nor_commit_one_anothers_work(opened, record):
    def work(job):
        for number in range(10):
            index = opened(job)
            index.put([record(f"{job}{number}", job=job)])
            if job != "quitter":
                index.commit()
            index.close()

    jobs = ["a", "b", "c", "quitter"]
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(work, jobs))
    assert [count(opened(job)) for job in jobs] == [10, 10, 10, 0]


def test_a_killed_writer_leaves_whole_commits(spawn, opened, folder):
    # Each round replaces half of the records, so that there are deletions and merges to cut short.
    script = """
import os, threading
for round in itertools.count():
    if round == {rounds}:
        threading.Timer({delay}, os.kill, [os.getpid(), 9]).start()
    commit([*range(50), *(f"{{round}} {{n}}" for n in range(50))], str(round), vector=[1, round])
    print(round)
"""
    for attempt in range(8):
        process = spawn("job", script.format(rounds=attempt + 1, delay=attempt * 0.003))
        acknowledged = int(process.stdout.readlines()[-1])
        assert process.wait() == -9
        records = list(opened().records())
        (last,) = {int(found.text) for found in records if found.id.isdigit()}
        assert last in (acknowledged, acknowledged + 1)
        assert len({found.key for found in records}) == len(records) >= 50 * (last + 2)
        hits = search(folder, "", vector=[0, 1], mode="vector", limit=10**6)
        assert sorted(hit.key for hit in hits) == sorted(found.key for found in records)


def test_a_commit_cut_short_at_its_last_step_can_be_repeated(opened, fill, record, folder):
    fill(record("a", "old"), record("b", "old"))
    earlier = {path: path.read_bytes() for path in folder.iterdir() if path.name != ".managed.json"}
    fill(record("a", "new"))
    for path, content in earlier.items():
        if not path.exists() or path.name == "meta.json":
            path.write_bytes(content)
    fill(record("a", "new"))
    assert sorted(found.text for found in opened().records()) == ["new", "old"]


@pytest.mark.parametrize("room", [0, 300, 20_000])
@pytest.mark.parametrize("size", [2000, LARGE])
def test_a_commit_that_runs_out_of_room_can_be_repeated(opened, fill, record, room, size):
    fill(record("0", "old"), record("kept", "old"))
    index = opened()
    index.put([record(str(n), f"new {n**30}") for n in range(size)])
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        with pytest.raises(Unavailable, match="cannot write the index"):
            index.commit()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert [found.text for found in index.records()] == ["old", "old"]
    index.commit()
    assert count(index) == size + 1


def test_reading_back_is_not_disturbed_by_writes(opened, fill, record):
    fill(*(record(str(n), "old") for n in range(10)))
    index = opened()
    reading = index.records()
    seen = list(islice(reading, 1))
    index.delete([str(n) for n in range(10)])
    index.optimise()
    assert (len([*seen, *reading]), count(index)) == (10, 0)


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")


def test_large_and_small_commits_mix(opened, record, folder):
    index = opened()
    index.put([record("0", "first"), record("small", "first")])
    index.commit()
    index.put([record(str(n), "second", vector=[1, n], fields={"n": n}) for n in range(LARGE)])
    index.commit()
    index.delete(["1"])
    index.set_access({"2": ("ann",)})
    index.commit()
    index.close()
    assert count(opened()) == LARGE
    assert [hit.id for hit in search(folder, "first")] == ["small"]
    (hit,) = search(folder, "second", tokens=["ann"], where={"n": 2})
    assert (hit.id, hit.vector) == ("2", [1, 2])


@needs_proc
def test_a_large_commit_never_lands_after_its_successor(spawn, opened):
    script = f"""
commit(range({LARGE}), "old")
print()
while True: commit(range({LARGE}), "old")
"""
    first = spawn("job", script)
    first.stdout.readline()
    (deputy,) = children(first.pid)
    os.kill(deputy, signal.SIGSTOP)
    try:
        first.kill()
        second = spawn("job", "commit([0], 'new')\nindex.close()")
        with pytest.raises(subprocess.TimeoutExpired):
            second.wait(1)
    finally:
        os.kill(deputy, signal.SIGCONT)
    assert second.wait(60) == 0
    assert [found.id for found in opened().records() if found.text == "new"] == ["0"]


@needs_proc
def test_a_commit_whose_process_dies_can_be_repeated(spawn, opened):
    script = f"""
import headrace.outputs.index.writer
headrace.outputs.index.writer._IDLE_SECONDS = 60
commit(range({LARGE}))
print()
input()
try: commit(["late"])
except Exception as error: print(repr(error))
index.commit()
index.close()
"""
    process = spawn("job", script)
    process.stdout.readline()
    os.kill(*children(process.pid), signal.SIGKILL)
    said, _ = process.communicate(b"\n", timeout=60)
    assert said.startswith(b"Unavailable") and b"status -9" in said
    assert count(opened()) == LARGE + 1
