"""Ingesting from a staging folder, against copying the same files and syncing.

    python benchmarks/staging.py [--small 10000] [--large-mb 1024] [--runs 3]

An ingest copies, flushes, reads back, catalogues, and deletes the originals. A whole sync then
also extracts and indexes the archive, which a copy has no counterpart for.
"""

import os
import shutil
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial

from harness import HEADRACE, WORK, Cost, Prose, table, timed, verdict

from headrace.sources.staging import write_met

HERE = WORK / "staging"
STAGING, ARCHIVE = HERE / "in", HERE / "archive"
CONFIGURATION = """
[jobs.data.source]
type = "staging"
path = "in"
archive = "archive"
"""
DELETE = 'success = { type = "delete", sidecars = ".met" }'

INGEST = """
import sys, headrace as hr
project = hr.Project(sys.argv[1])
source = project.job("data").source
source.open(hr.Context("data", project.state))
sys.exit(any(notice.problem for notice in source.crawl()))
"""
COPY = 'cp -r "$0" "$1" && sync'
# OpenSSL's SHA-256 is the one that Headrace uses, and often far quicker than sha256sum's.
CHECKSUM = ' && openssl dgst -sha256 "$1"/*'


def small(count: int) -> None:
    prose = Prose(1)
    for number in range(count):
        (STAGING / f"n{number}.txt").write_text(prose.text(4000))
        describe(f"n{number}.txt")


def large(megabytes: int) -> None:
    for name in ("a.bin", "b.bin"):
        with (STAGING / name).open("wb") as file:
            for _ in range(megabytes):
                file.write(os.urandom(1 << 20))
        describe(name)


def describe(name: str) -> None:
    metadata = {"ProductType": ["GenericFile"], "Filename": [name], "Site": ["north"]}
    (STAGING / f"{name}.met").write_bytes(write_met(metadata))


def measure(fill: Callable[[], None], copy: str, runs: int) -> dict[str, Cost]:
    """The best of each, every run on fresh files."""
    configuration = HERE / "headrace.toml"
    commands = {
        "copy": ["sh", "-c", copy, STAGING, ARCHIVE],
        "copy, delete": ["sh", "-c", copy + ' && rm -r "$0"/* && sync', STAGING, ARCHIVE],
        "keep": [sys.executable, "-c", INGEST, configuration],
        "ingest": [sys.executable, "-c", INGEST, configuration],
        "sync": [*HEADRACE, "sync", "--config", configuration],
    }
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            shutil.rmtree(HERE, ignore_errors=True)
            STAGING.mkdir(parents=True)
            configuration.write_text(CONFIGURATION + DELETE * (name != "keep"))
            fill()
            costs[name].append(timed(*command))
            if name in ("ingest", "sync") and os.listdir(STAGING):
                sys.exit(f"{name} left products in staging")
    shutil.rmtree(HERE)
    return {name: min(found) for name, found in costs.items()}


def main() -> bool:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--large-mb", type=int, default=1024)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    few = measure(partial(large, args.large_mb), COPY + CHECKSUM, args.runs)
    tenth = measure(partial(large, args.large_mb // 10), COPY + CHECKSUM, 1)
    many = measure(partial(small, args.small), COPY, args.runs)
    table(
        [
            "Seconds / CPU seconds / MB",
            "Copy and sync",
            "Copy, sync, delete",
            "Ingest, keeping the originals",
            "Ingest",
            "Whole sync",
        ],
        [
            [f"2 of {args.large_mb} MiB, copied with a checksum", *few.values()],
            [f"2 of {args.large_mb // 10} MiB, copied with a checksum", *tenth.values()],
            [f"{args.small:,} of 4 kB, each with a sidecar", *many.values()],
        ],
    )
    for ours, theirs in ("keep", "copy"), ("ingest", "copy, delete"), ("sync", "copy"):
        print(f"small, {ours} against {theirs}: {many[ours].seconds / many[theirs].seconds:.2f}")
    memory = few["ingest"].megabytes / tenth["ingest"].megabytes
    return all(
        [
            verdict("large, against a copy", few["ingest"].seconds / few["copy"].seconds, most=1.5),
            verdict("memory, for ten times the size", memory, most=1.1),
            verdict("small, against a copy", many["ingest"].seconds / many["copy"].seconds, most=3),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())
