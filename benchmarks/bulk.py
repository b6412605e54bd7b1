"""Pushing 500-byte records until they are searchable: Headrace against OpenSearch.

python benchmarks/bulk.py [RECORDS ...]
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from harness import HEADRACE, WORK, Prose, table, verdict

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import headrace as hr

TOKEN = "the-benchmark's-token"


def records(count: int) -> Iterator[dict[str, object]]:
    """About 500 bytes each as JSON. The texts are made beforehand, and no two records are equal."""
    prose = Prose(seed=6)
    texts = [(prose.text(40)[:40], prose.text(350)[:350]) for _ in range(min(count, 50_000))]
    return (
        {
            "id": f"sku-{number * 7919 % 10_000_019}",
            "title": title,
            "text": f"{text} {number}",
            "price": number % 10_000 / 100,
            "stock": number % 97,
            "category": f"shelf{number % 50}",
        }
        for number, (title, text) in zip(range(count), cycle(texts))
    )


def headrace(count: int) -> tuple[float, float]:
    """The seconds, and the server's peak in megabytes. All settings are the defaults."""
    folder = WORK / "bulk"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "headrace.toml").write_text('[jobs.load]\nsource = { type = "push" }\n')
    command = [*HEADRACE, "serve", "--json", "--bulk-port", "0", "--config", str(folder)]
    env = os.environ | {"HEADRACE_TOKEN": TOKEN}
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env)
    try:
        port, load = json.loads(server.stdout.readline())["port"], records(count)
        os.sync()
        started = time.perf_counter()
        with hr.BulkIngester("127.0.0.1", port, job="load", token=TOKEN) as ingester:
            for record in load:
                ingester.send(record)
        seconds = time.perf_counter() - started
        assert ingester.status.added == count
        assert hr.search(str(count - 1), state=folder / ".headrace")
    finally:
        server.terminate()
    return seconds, os.wait4(server.pid, 0)[2].ru_maxrss / 1024


def opensearch(url: str, count: int) -> float:
    from opensearchpy import OpenSearch, helpers

    client = OpenSearch(url, timeout=600)
    client.indices.create(index="load", body={"settings": {"number_of_replicas": 0}})
    load = records(count)
    os.sync()
    started = time.perf_counter()
    helpers.bulk(client, ({"_index": "load", "_id": r.pop("id"), "_source": r} for r in load))
    client.indices.refresh(index="load")
    seconds = time.perf_counter() - started
    assert client.count(index="load")["count"] == count
    client.indices.delete(index="load")
    return seconds


def main() -> bool:
    from servers.recipes import opensearch as recipe

    sizes = [int(size) for size in sys.argv[1:]] or [100_000, 1_000_000]
    with recipe.serve(java="-Xms1g -Xmx1g") as server:
        opensearch(server.url, 100_000)  # lets its compiler warm up
        theirs = [opensearch(server.url, count) for count in sizes]
    ours = [headrace(count) for count in sizes]
    table(
        ["Records", "Headrace, a second", "Its server, MB", "OpenSearch, a second"],
        [
            [f"{count:,}", f"{count / seconds:,.0f}", f"{megabytes:.0f}", f"{count / peer:,.0f}"]
            for count, (seconds, megabytes), peer in zip(sizes, ours, theirs, strict=True)
        ],
    )
    verdicts = [
        verdict(f"{count:,} records", peer / seconds, least=2)
        for count, (seconds, _), peer in zip(sizes, ours, theirs, strict=True)
    ]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(not main())
