"""What `headrace serve` costs at rest, and whether its memory is flat over many runs. Linux only.

python benchmarks/serve.py [--runs 1000] [--idle 30]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

from harness import QUIET, WORK, Prose, table, verdict

import headrace as hr

TOKEN = "the-token-of-the-benchmark"
FILES = 200
WATCHED = '[jobs.watched]\nsource = { type = "files", path = "docs" }\nwatch = true\n'
PUSHED = '[jobs.pushed]\nsource = { type = "push" }\n'


def scheduled(name: str, schedule: str) -> str:
    source = 'source = { type = "files", path = "docs" }'
    return f'[jobs.{name}]\n{source}\nschedule = "{schedule}"\n'


class Server:
    def __init__(self, process: subprocess.Popen[str], home: Path) -> None:
        self.process, self.home = process, home
        self.port = json.loads(process.stdout.readline())["port"]

    def await_run(self) -> None:
        for line in self.process.stderr:
            if (entry := json.loads(line)).get("event") == "run":
                assert entry["ok"], entry
                return
        sys.exit("the server has ended")

    def family(self) -> list[int]:
        found = [self.process.pid]
        for pid in found:
            for file in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    found += map(int, file.read_text().split())
        return found

    def cpu_seconds(self) -> float:
        """Of all its processes, those that have ended too."""
        ticks = (Path(f"/proc/{pid}/stat").read_text().split()[13:17] for pid in self.family())
        return sum(int(tick) for four in ticks for tick in four) / os.sysconf("SC_CLK_TCK")


@contextmanager
def serving(name: str, configuration: str) -> Iterator[Server]:
    home = WORK / "serve" / name
    shutil.rmtree(home, ignore_errors=True)
    (home / "docs").mkdir(parents=True)
    prose = Prose(1)
    for number in range(FILES):
        (home / f"docs/{number}.txt").write_text(prose.text(2000))
    (home / "headrace.toml").write_text(configuration)
    with subprocess.Popen(
        [sys.executable, "-m", "headrace", "serve", "--json", "--port", "0", "--bulk-port", "0"],
        cwd=home,
        env=os.environ | QUIET | {"HEADRACE_TOKEN": TOKEN},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield Server(process, home)
        finally:
            process.terminate()


def megabytes(pids: list[int]) -> float:
    pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids)
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def idle_percent(seconds: float) -> float:
    nightly = "".join(scheduled(f"yearly{number}", "@yearly") for number in range(10))
    with serving("idle", WATCHED + PUSHED + nightly) as server:
        server.await_run()
        time.sleep(3)  # for the watcher's last look at the files that were just written
        before = server.cpu_seconds()
        time.sleep(seconds)
        return 100 * (server.cpu_seconds() - before) / seconds


def growth(runs: int, run: Callable[[int], None], pids: list[int]) -> tuple[float, float]:
    """Median resident megabytes over the second tenth of the runs, and over the last."""
    sizes, tenth = [], runs // 10
    for number in range(runs):
        run(number)
        sizes.append(megabytes(pids))
    return median(sizes[tenth : 2 * tenth]), median(sizes[-tenth:])


def scheduled_runs(runs: int) -> tuple[float, float]:
    with serving("scheduled", scheduled("one", "0.001s") + scheduled("two", "0.001s")) as server:
        return growth(runs, lambda _: server.await_run(), [server.process.pid])


def watched_runs(runs: int) -> tuple[float, float]:
    with serving("watched", WATCHED) as server:

        def edit(number: int) -> None:
            (server.home / f"docs/{number % FILES}.txt").write_text(f"edit {number}")
            server.await_run()

        server.await_run()
        return growth(runs, edit, server.family()[:2])  # the server, and the job's process


def pushed_runs(runs: int) -> tuple[float, float]:
    with serving("pushed", PUSHED) as server:

        def push(number: int) -> None:
            with hr.BulkIngester("127.0.0.1", server.port, job="pushed", token=TOKEN) as ingester:
                ingester.send({"id": number % FILES, "text": f"edit {number}"})
                ingester.end()
            server.await_run()

        return growth(runs, push, [server.process.pid])


def main() -> int:
    kinds = {"scheduled": scheduled_runs, "watched": watched_runs, "pushed": pushed_runs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--idle", type=float, default=30, help="seconds; 0 leaves it out")
    parser.add_argument("--kinds", nargs="*", choices=kinds, default=list(kinds))
    args = parser.parse_args()
    met = []
    if args.idle:
        met.append(verdict("Idle with 12 jobs, % of a core", idle_percent(args.idle), most=1))
    with ThreadPoolExecutor() as pool:  # nothing here is timed, and each mostly waits
        sizes = pool.map(lambda kind: kinds[kind](args.runs), args.kinds)
        found = dict(zip(args.kinds, sizes, strict=True))
    table(
        [f"{args.runs:,} runs", "MB, second tenth", "MB, last tenth"],
        [[kind, f"{early:.1f}", f"{late:.1f}"] for kind, (early, late) in found.items()],
    )
    for kind, (early, late) in found.items():
        met.append(verdict(f"Memory, late over early, {kind}", late / early, most=1.1))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
