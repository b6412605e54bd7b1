"""What the benchmarks share: timing whole processes, peers' environments, made-up text, tables."""

import os
import random
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

WORK = Path(__file__).parent / ".work"
HEADRACE = [str(Path(sys.executable).with_name("headrace"))]
QUIET = {
    "COCOINDEX_DISABLE_USAGE_TRACKING": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "ORT_DISABLE_TELEMETRY": "1",
}
ALPHABETS = {"latin": "abcdefghijklmnopqrstuvwxyz", "cyrillic": "абвгдежзиклмнопрстуфхцчшыэюя"}


@dataclass(order=True)
class Cost:
    seconds: float
    cpu: float
    megabytes: float
    """The peak of the largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} / {self.cpu:.2f} / {self.megabytes:.0f}"


def timed(*command: object) -> Cost:
    """Run a whole process, with nothing left for the disk to catch up on from before."""
    os.sync()
    log = WORK / "last.log"
    with log.open("w") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, env=os.environ | QUIET
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed:\n{log.read_text()[-2000:]}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def environment(pins: list[str]) -> Path:
    """The interpreter of an environment that holds just these packages."""
    folder = WORK / "environments" / re.sub(r"\W", "-", pins[0])
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *pins], check=True)
        (folder / "ready").touch()
    return python


class Prose:
    """Sentences of made-up words, whose frequencies fall off as those of real words do."""

    def __init__(self, seed: int, alphabet: str = "latin") -> None:
        self.random = rng = random.Random(seed)
        letters = ALPHABETS[alphabet]
        words = ["".join(rng.choices(letters, k=rng.randint(2, 10))) for _ in range(20_000)]
        weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
        self._sentences = [
            " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(5, 25))).capitalize()
            + rng.choice([". ", ". ", ". ", ".\n\n"])
            for _ in range(20_000)
        ]

    def text(self, size: int) -> str:
        sentences, length = [], 0
        while length < size:
            sentences.append(self.random.choice(self._sentences))
            length += len(sentences[-1].encode())
        return "".join(sentences)


def table(header: list[str], rows: list[list[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def verdict(what: str, ratio: float, *, least: float = 0, most: float = float("inf")) -> bool:
    met = least <= ratio <= most
    target = f"at least {least:g}" if least else f"at most {most:g}"
    print(f"{what}: {ratio:.2f} ({target}: {'met' if met else 'MISSED'})", flush=True)
    return met
