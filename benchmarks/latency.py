"""A source that takes 20 ms to answer each fetch, against the ideal rate for its concurrency."""

import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from tempfile import TemporaryDirectory

from harness import WORK, verdict

import headrace as hr

LATENCY = 0.02
SECONDS = 4


class Slow(hr.Source):
    def __init__(self, concurrency: int, documents: int) -> None:
        self.concurrency, self._documents = concurrency, documents

    def scan(self, checkpoint: None) -> Iterator[hr.Ref]:
        return (hr.Ref(f"ticket-{number}", version=1) for number in range(self._documents))

    def fetch(self, ref: hr.Ref) -> hr.Document:
        time.sleep(LATENCY)
        return hr.Document(ref.id, text=f"The text of {ref.id}. " * 100)


def share_of_ideal(concurrency: int) -> float:
    documents = int(SECONDS * concurrency / LATENCY)
    with TemporaryDirectory(dir=WORK) as folder:
        job = hr.Job("slow", Slow(concurrency, documents), [], [hr.SQLite(f"{folder}/out.db")])
        started = time.perf_counter()
        job.sync(f"{folder}/state")
        seconds = time.perf_counter() - started
        with closing(sqlite3.connect(f"{folder}/out.db")) as database:
            if database.execute("SELECT count(*) FROM documents").fetchone() != (documents,):
                sys.exit("records are missing")
    return SECONDS / seconds


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    met = [
        verdict(f"share of the ideal rate at {n}", share_of_ideal(n), least=0.8)
        for n in (1, 8, 32, 64)
    ]
    sys.exit(not all(met))
