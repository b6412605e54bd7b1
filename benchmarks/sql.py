"""The `sql` source beside dlt's merge load, from one PostgreSQL table into another.

Neither destination has more than a primary key. The added latency is on the way to the source.
"""

import argparse
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import psycopg
from harness import HEADRACE, WORK, Cost, environment, table, timed, verdict

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers.recipes import postgres
from servers.relay import Relay

DLT = ["dlt[postgres,sqlalchemy]==1.31.0", "psycopg[binary]==3.3.11"]
FOLDER = WORK / "sql"
TICKETS = """
CREATE TABLE tickets AS SELECT n AS id, 'Ticket ' || n AS subject,
    repeat(md5(n::text) || ' ', 6) AS body, 'team' || n % 20 AS team, n % 5 AS priority,
    timestamptz '2024-01-01' + n * interval '1 s' AS updated
FROM generate_series(1, {rows}) n;
ALTER TABLE tickets ADD PRIMARY KEY (id); ANALYZE tickets
"""
DOCUMENTS = """
CREATE TABLE documents (key text COLLATE "C" PRIMARY KEY, job text, id text, part text, url text,
    title text, text text, fields jsonb, access text[], vector real[], digest text)
"""
CONFIGURATION = """
outputs.copy = {{ type = "postgres", url = "{destination}" }}
[jobs.tickets]
outputs = ["copy"]
[jobs.tickets.source]
type = "sql"
url = "{source}"
table = "tickets"
title = "subject"
text = "body"
"""


def database(server: postgres.Postgres, statements: str = "SELECT") -> str:
    with psycopg.connect(server.url(name := server.new_database())) as connection:
        connection.execute(statements)
    return name


def finish(server: postgres.Postgres, name: str, copy: str, rows: int) -> None:
    with psycopg.connect(server.url(name)) as connection:
        assert connection.execute(f"SELECT count(*) FROM {copy}").fetchone() == (rows,)
    server.run(f"DROP DATABASE {name} WITH (FORCE)")
    shutil.rmtree(FOLDER)


def headrace(server: postgres.Postgres, source: str, rows: int, stamps: bool) -> tuple[Cost, Cost]:
    """The first sync, and one without changes."""
    FOLDER.mkdir(parents=True)
    name, file = database(server, DOCUMENTS), FOLDER / "headrace.toml"
    settings = CONFIGURATION.format(source=source, destination=server.url(name))
    file.write_text(settings + 'version = "updated"' * stamps)
    costs = [timed(*HEADRACE, "sync", "--config", file) for _ in range(2)]
    finish(server, name, "documents", rows)
    return costs[0], costs[1]


def dlt(server: postgres.Postgres, source: str, rows: int) -> tuple[Cost, Cost]:
    FOLDER.mkdir(parents=True)
    name, script = database(server), Path(__file__).with_name("sql_dlt.py")
    command = (
        environment(DLT),
        script,
        source.replace(":", "+psycopg:", 1),
        server.url(name),
        FOLDER,
    )
    costs = timed(*command), timed(*command)
    finish(server, name, "copy.tickets", rows)
    return costs


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--latency", type=int, nargs="+", default=[0, 20], help="in milliseconds")
    parser.add_argument("--version", action="store_true", help="give Headrace the version column")
    args = parser.parse_args()
    environment(DLT)
    shutil.rmtree(FOLDER, ignore_errors=True)
    met = []
    with postgres.serve(fsync=True) as server:
        name = database(server, TICKETS.format(rows=args.rows))
        for latency in args.latency:
            with Relay(server.port, latency / 1000) if latency else nullcontext(server) as way:
                source = server.url(name, port=way.port)
                ours = headrace(server, source, args.rows, args.version)
                theirs = dlt(server, source, args.rows)
            print(f"{args.rows:,} rows, {latency} ms added; seconds / CPU seconds / peak MB\n")
            table(["", "First sync", "No change"], [["Headrace", *ours], ["dlt", *theirs]])
            load = theirs[0].seconds
            met.append(verdict("first sync / dlt's load", ours[0].seconds / load, most=1))
            met.append(verdict("dlt's load / no change", load / ours[1].seconds, least=3))
        fewer = args.rows // 5
        source = server.url(database(server, TICKETS.format(rows=fewer)))
        growth = max(cost.megabytes for cost in ours) / max(
            cost.megabytes for cost in headrace(server, source, fewer, args.version)
        )
        met.append(verdict("peak memory / that for a fifth of the rows", growth, most=1.5))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
