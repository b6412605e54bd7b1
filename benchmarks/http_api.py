"""The HTTP API: its search beside OpenSearch's, and its routes' times on a large ledger.

Both engines get the same records from one job, and the same queries over a connection that is kept
open. Each returns the ten best that a user may read, with highlights and without the whole text.
Headrace also works out the user's tokens and a spelling suggestion; OpenSearch is given the tokens.

(A file called `http.py` here would hide the standard library's from every benchmark.)
"""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlencode

from harness import HEADRACE, WORK, Prose, table, timed, verdict

import headrace as hr

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers.recipes import opensearch

TOKEN = "the-token-of-the-benchmark"
USERS = [f"user{number}" for number in range(10)]
TURN = 50  # queries to one engine before the other's turn


class Notes(hr.Source):
    """Half are public, and the rest one user's each. A file `listed` says how many are left."""

    def __init__(self, count: int, size: int) -> None:
        self.count, self.size = count, size

    def scan(self, checkpoint: object) -> Iterator[hr.Document]:
        prose, listed = Prose(seed=1), self.folder / "listed"
        for n in range(int(listed.read_text()) if listed.exists() else self.count):
            access = ["public" if n % 2 else USERS[n // 2 % len(USERS)]]
            title, text = " ".join(prose.text(1).split()[:5]), prose.text(self.size)
            yield hr.Document(f"n{n}", text, title, version="1", access=access)

    def open(self, context: hr.Context) -> None:
        self.folder = context.state.parent


def picky(doc: hr.Document) -> hr.Document:
    if doc.id.endswith("13"):
        raise ValueError(f"cause {doc.id[-3]}")
    return doc


class Client:
    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection("127.0.0.1", port)
        self._headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}

    def ask(self, path: str, body: object = None) -> tuple[float, bytes]:
        """The milliseconds until the whole answer was read, and the answer."""
        method, data = ("POST", json.dumps(body).encode()) if body else ("GET", None)
        started = time.perf_counter()
        self._connection.request(method, path, data, self._headers)
        answer = self._connection.getresponse()
        content = answer.read()
        milliseconds = (time.perf_counter() - started) * 1000
        assert answer.status == 200, content
        return milliseconds, content


def project(name: str, count: int, size: int, rest: str) -> Path:
    shutil.rmtree(folder := WORK / "http" / name, ignore_errors=True)
    folder.mkdir(parents=True)
    source = f'{{ type = "http_api:Notes", count = {count}, size = {size} }}'
    (folder / "headrace.toml").write_text(f"[jobs.notes]\nsource = {source}\n{rest}")
    return folder


@contextmanager
def served(folder: Path) -> Iterator[Client]:
    command = [*HEADRACE, "serve", "--json", "--port", "0", "--config", folder]
    environment = os.environ | {"HEADRACE_TOKEN": TOKEN}
    with (
        (folder / "serve.log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            yield Client(json.loads(process.stdout.readline())["port"])
        finally:
            process.terminate()


def queries(count: int, seed: int) -> list[tuple[str, str]]:
    """One to three words that stand together in the records' sentences, each with a user."""
    prose, rng, found = Prose(seed=1), random.Random(seed), []
    prose.random.seed(seed)
    for _ in range(count):
        words = prose.text(1).lower().replace(".", "").split()
        start = rng.randrange(len(words) - 3)
        found.append((" ".join(words[start : start + rng.randint(1, 3)]), rng.choice(USERS)))
    return found


def ours(client: Client, words: str, user: str) -> tuple[float, int]:
    took, answer = client.ask("/api/search?" + urlencode({"q": words, "user": user}))
    return took, len(json.loads(answer)["hits"])


def theirs(client: Client, words: str, user: str, *, highlights: bool = True) -> tuple[float, int]:
    match = {"multi_match": {"query": words, "fields": ["title^2", "text"], "type": "most_fields"}}
    body = {
        "query": {"bool": {"must": match, "filter": {"terms": {"access": ["public", user]}}}},
        "_source": {"excludes": ["text"]},
        "track_total_hits": False,
    }
    if highlights:
        body["highlight"] = {"fields": {"text": {"fragment_size": 200, "number_of_fragments": 1}}}
    took, answer = client.ask("/notes/_search", body)
    return took, len(json.loads(answer)["hits"]["hits"])


def race(headrace: Client, peer: Client, asked: list[tuple[str, str]]) -> dict[str, list[float]]:
    ways = {
        "Headrace": lambda *query: ours(headrace, *query),
        "OpenSearch": lambda *query: theirs(peer, *query),
        "OpenSearch, no highlights": lambda *query: theirs(peer, *query, highlights=False),
    }
    results: dict[str, list[tuple[float, int]]] = {name: [] for name in ways}
    for start in range(0, len(asked), TURN):
        for name, way in ways.items():
            results[name] += [way(*query) for query in asked[start : start + TURN]]
    hits = [sum(count for _, count in found) for found in results.values()]
    assert 0 < max(hits) <= 1.01 * min(hits), f"the engines found different amounts: {hits}"
    return {name: [took for took, _ in found] for name, found in results.items()}


def search(records: int, warming: int, count: int) -> bool:
    with opensearch.serve(java="-Xms1g -Xmx1g") as server:
        peer = f'[outputs.peer]\ntype = "opensearch"\nurl = "{server.url}"\nindex = "notes"\n'
        folder = project(
            "search", records, 1000, f'steps = []\noutputs = ["index", "peer"]\n{peer}'
        )
        timed(*HEADRACE, "sync", "--config", folder)
        with served(folder) as headrace:
            race(headrace, Client(server.port), queries(warming, seed=2))
            times = race(headrace, Client(server.port), queries(count, seed=3))
    rows = [[n, f"{median(ms):.2f}", f"{quantiles(ms, n=20)[-1]:.2f}"] for n, ms in times.items()]
    table([f"Search of {records:,} records", "Median, ms", "95th percentile, ms"], rows)
    ratio = median(times["Headrace"]) / median(times["OpenSearch"])
    return verdict("HTTP search, times the median latency of OpenSearch", ratio, most=0.5)


def large_ledger(documents: int) -> Path:
    """One document in a hundred has failed, and the deletion of six in ten is held."""
    if not (folder := WORK / "http" / str(documents)).joinpath("ready").exists():
        project(folder.name, documents, 100, 'steps = ["http_api:picky"]')
        job = hr.Project(folder).job("notes")
        job.sync(folder / ".headrace")
        (folder / "listed").write_text(str(documents * 4 // 10))
        assert job.sync(folder / ".headrace").held == documents - documents * 4 // 10
        (folder / "ready").touch()
    return folder


def routes(documents: int) -> bool:
    searches = [f"/api/search?{urlencode({'q': q, 'user': u})}" for q, u in queries(200, seed=3)]
    paths = [
        "/api/jobs?runs=20",
        "/metrics",
        "/api/jobs/notes/runs",
        "/api/jobs/notes/pipeline",
        "/api/jobs/notes/failures",
        f"/api/jobs/notes/documents?after={documents // 2}",
        "/api/jobs/notes/held?after=n9",
        f"/api/explain?id=n{documents // 2}&user=user1",
        "/api/access?user=user1",
    ]
    with served(large_ledger(documents)) as client:
        times = {path: [client.ask(path)[0] for _ in range(30)] for path in paths}
        times["/api/search?q=…&user=…"] = [client.ask(path)[0] for path in searches]
    rows = [[f"`{path}`", f"{ms[0]:.1f}", f"{median(ms):.1f}"] for path, ms in times.items()]
    table([f"At {documents:,} documents", "First, ms", "Median, ms"], rows)
    with served(large_ledger(1000)) as client:
        small = median(client.ask(paths[0])[0] for _ in range(30))
    return verdict("A poll, times one at 1,000 documents", median(times[paths[0]]) / small, most=2)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["search", "routes"])
    parser.add_argument("--records", type=int, default=100_000, help="for the search")
    parser.add_argument("--warming", type=int, default=5000, help="queries before those timed")
    parser.add_argument("--queries", type=int, default=2000)
    parser.add_argument("--documents", type=int, default=1_000_000, help="for the routes")
    args = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # for the jobs to import this file
    met = args.only == "routes" or search(args.records, args.warming, args.queries)
    met &= args.only == "search" or routes(args.documents)
    sys.exit(not met)


if __name__ == "__main__":
    main()
