"""A first sync into PostgreSQL beside psycopg's COPY of the same records, prepared in advance.

Both fill a table with the same columns and indexes. The sync also makes the records and keeps its
ledger; it writes on two connections, and COPY on one. Each is timed inside this process, and the
best of the rounds counts.
"""

import argparse
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psycopg
from harness import WORK, Prose, table, verdict

import headrace as hr
from headrace.outputs.postgres import Postgres

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers.recipes import postgres
from servers.relay import Relay

COLUMNS = "key, job, id, part, url, title, text, fields, access, vector, digest"


class Given(hr.Source):
    def __init__(self, docs: list[hr.Document]) -> None:
        self._docs = docs

    def scan(self, checkpoint: None) -> Iterator[hr.Document]:
        return iter(self._docs)


def documents(count: int, dimensions: int) -> list[hr.Document]:
    prose, rng = Prose(1), random.Random(1)
    return [
        hr.Document(
            *(f"d{n}", prose.text(1000), f"Title {n}", f"https://example.com/{n}"),
            fields={"team": f"team{n % 20}", "pages": n % 300},
            access=[f"group{n % 50}"],
            vector=[rng.gauss(0, 1) for _ in range(dimensions)] or None,
            version=1,
        )
        for n in range(count)
    ]


def sync(url: str, docs: list[hr.Document], state: str) -> float:
    job = hr.Job("bench", Given(docs), steps=[], outputs=[Postgres(url)])
    started = time.perf_counter()
    report = job.sync(state)
    assert report.ok and report.added + report.unchanged == len(docs), report
    return time.perf_counter() - started


def copy(url: str) -> float:
    """Of the rows that the sync wrote, which are by then plain text, into a table like theirs."""
    with psycopg.connect(url, autocommit=True) as connection:
        as_text = ", ".join(f"{name}::text" for name in COLUMNS.split(", "))
        rows = connection.execute(f"SELECT {as_text} FROM documents").fetchall()
        connection.execute("CREATE TABLE copied (LIKE documents INCLUDING ALL)")
        connection.execute("DROP TABLE documents; CHECKPOINT")
        started = time.perf_counter()
        with connection.cursor().copy(f"COPY copied ({COLUMNS}) FROM STDIN") as stream:
            for row in rows:
                stream.write_row(row)
        return time.perf_counter() - started


def compare(server: postgres.Postgres, docs: list[hr.Document]) -> tuple[float, float, int]:
    """The seconds of each, and the bytes that a second sync sends."""
    name = server.new_database()
    server.run("CHECKPOINT")
    with tempfile.TemporaryDirectory(dir=WORK) as state, Relay(server.port) as relay:
        ours = sync(server.url(name), docs, state)
        sync(server.url(name, port=relay.port), docs, state)
    theirs = copy(server.url(name))
    server.run(f"DROP DATABASE {name} WITH (FORCE)")
    return ours, theirs, relay.sent


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=50_000, help="a tenth as many get vectors")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    met = []
    with postgres.serve(fsync=True) as server:
        for count, dimensions in (args.records, 0), (args.records // 10, 384):
            docs = documents(count, dimensions)
            rounds = [compare(server, docs) for _ in range(args.rounds)]
            ours, theirs, sent = map(min, zip(*rounds, strict=True))
            table(
                ["Records of 1 kB", "Dimensions", "Sync, s", "COPY, s", "No change, bytes sent"],
                [[f"{count:,}", dimensions, f"{ours:.2f}", f"{theirs:.2f}", sent]],
            )
            met.append(verdict("first sync / COPY", ours / theirs, most=1.25))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
