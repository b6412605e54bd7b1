"""How soon a saved file is searchable under `sync --watch`, and what an idle watch costs."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from harness import QUIET, WORK, Prose, table, verdict

import headrace as hr

PER_FOLDER = 100


def fill(root: Path, files: int) -> None:
    prose = Prose(1)
    for number in range(files):
        folder = root / f"f{number // PER_FOLDER}"
        if not number % PER_FOLDER:
            folder.mkdir(parents=True)
        (folder / f"{number}.txt").write_text(prose.text(300))


@contextmanager
def watching(root: Path, state: Path) -> Iterator[int]:
    """The process's id, once its first sync is done."""
    command = [
        sys.executable,
        "-m",
        "headrace",
        "sync",
        root,
        "--state",
        state,
        "--watch",
        "--json",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | QUIET
    ) as process:
        try:
            if not json.loads(process.stdout.readline())["ok"]:
                sys.exit("the first sync failed")
            yield process.pid
        finally:
            process.terminate()


def latency(place: Callable[[int], Path], word: str, state: Path, saves: int) -> list[float]:
    times = []
    for number in range(saves):
        time.sleep(0.3)
        file, started = place(number), time.perf_counter()
        file.parent.mkdir(exist_ok=True)
        file.write_text(query := f"{word}{number}")
        while not hr.search(query, state=state):
            if time.perf_counter() - started > 30:
                sys.exit(f"{file} was never found")
            time.sleep(0.01)
        times.append(time.perf_counter() - started)
    return times


def cpu_seconds(pid: int) -> float:
    """Of all its threads, and of the workers that it has waited for."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def measure(files: int, saves: int, idle: float) -> tuple[list[float], list[float], float]:
    folder = WORK / "watch"
    shutil.rmtree(folder, ignore_errors=True)
    root, state = folder / "tree", folder / "state"
    fill(root, files)
    os.sync()
    with watching(root, state) as pid:
        saved = latency(lambda n: root / "f0" / f"{n}.txt", "saved", state, saves)
        in_new = latency(lambda n: root / f"new{n}" / "note.txt", "fresh", state, saves)
        time.sleep(3)
        before = cpu_seconds(pid)
        time.sleep(idle)
        busy = 100 * (cpu_seconds(pid) - before) / idle
    shutil.rmtree(folder)
    return saved, in_new, busy


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000, help="in the large tree")
    parser.add_argument("--saves", type=int, default=15)
    parser.add_argument("--idle", type=float, default=20, help="seconds to measure idling for")
    args = parser.parse_args()
    small, large = (measure(n, args.saves, args.idle) for n in (100, args.files))
    table(
        ["Files", "Saved: median s", "Worst s", "In a new folder: median s", "Idle: % of a core"],
        [
            [f"{files:,}", *(f"{x:.2f}" for x in (median(saved), max(saved), median(new), busy))]
            for files, (saved, new, busy) in ((100, small), (args.files, large))
        ],
    )
    met = [
        verdict("Seconds until searchable", median(large[0]), most=1),
        verdict("Large tree over small", median(large[0]) / median(small[0]), most=1.25),
        verdict("The same, in a new folder", median(large[1]) / median(small[1]), most=1.25),
        verdict("Idle, in % of a core", max(small[2], large[2]), most=1),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
