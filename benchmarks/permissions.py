"""What permissions cost: in a no-change sync, in a revocation, and in a search against OpenSearch.

The search needs root, to start OpenSearch.
"""

import json
import os
import random
import shutil
import struct
import sys
import tempfile
import time
from argparse import ArgumentParser
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from harness import HEADRACE, WORK, Prose, table, timed, verdict
from tree import Tree

import headrace as hr

sys.path.append(str(Path(__file__).parents[1] / "tests"))

GROUPS, PEOPLE, GROUPS_EACH, QUERIES = 500, 20, 40, 300
SNIPPETS = ',"highlight":{"fields":{"text":{"number_of_fragments":1}}}'  # as each of our hits has
# Owner rw, user 1 r, group r, mask r, others r.
ACL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHi", *entry)
    for entry in [(1, 6, -1), (2, 4, 1), (4, 4, -1), (16, 4, -1), (32, 4, -1)]
)


def configure(folder: Path, root: Path, *, permissions: bool) -> list[str]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    source = f'type = "files", path = "{root}", permissions = {json.dumps(permissions)}'
    (folder / "headrace.toml").write_text(f"[jobs.notes]\nsource = {{ {source} }}\n")
    return ["--config", str(folder / "headrace.toml"), "--state", str(folder / "state")]


def no_change(tree: Tree, rounds: int) -> bool:
    """A tenth of the files have an ACL, and every other folder keeps outsiders out."""
    for name in tree.names[::10]:
        os.setxattr(tree.root / name, "system.posix_acl_access", ACL)
    for n, folder in enumerate(sorted(tree.root.iterdir())):
        folder.chmod(0o750 if n % 2 else 0o755)
    options = {
        name: configure(WORK / "states" / f"permissions-{name}", tree.root, permissions=on)
        for name, on in (("with", True), ("without", False))
    }
    first = {name: timed(*HEADRACE, "sync", *given) for name, given in options.items()}
    runs = [
        {name: timed(*HEADRACE, "sync", *given) for name, given in options.items()}
        for _ in range(rounds)
    ]
    best = {name: min(run[name] for run in runs) for name in options}
    table(
        [f"{len(tree.names):,} files: seconds / CPU seconds / peak MB", "First sync", "No change"],
        [[f"{name} permissions", first[name], best[name]] for name in options],
    )
    ratio = best["with"].seconds / best["without"].seconds
    return verdict("no-change sync, in ones without permissions", ratio, most=1.15)


class Embedding(hr.Step):
    """Stands in for a model. It has no cache, so any document that reaches it is counted."""

    reads = ("text",)

    def __call__(self, doc: hr.Document) -> hr.Document:
        return doc.replace(vector=[len(doc.text), 1.0])


def revocation(tree: Tree) -> bool:
    state = WORK / "states" / "revocation"
    shutil.rmtree(state, ignore_errors=True)
    job = hr.Job("notes", hr.Files(tree.root), ["extract", Embedding()])
    word = (tree.root / tree.names[0]).read_text().split()[0]
    first = job.sync(state)
    before = hr.search(word, user="nobody", state=state)
    tree.root.chmod(0o700)
    report = job.sync(state)
    if not (before and report.ok) or hr.search(word, user="nobody", state=state):
        sys.exit("the revocation did not take the files from their reader")
    ran = {name: counts["ran"] + counts["cached"] for name, counts in report.steps.items()}
    table(
        ["Revoked", "Seconds", "The first sync's", "Fetched", *ran],
        [
            [
                report.updated,
                f"{report.seconds:.2f}",
                f"{first.seconds:.2f}",
                report.fetched,
                *ran.values(),
            ]
        ],
    )
    return verdict("fetches and steps in a revocation", report.fetched + sum(ran.values()), most=0)


class Pages(hr.Source):
    """Each rule allows six groups, but not the members of two others."""

    authority = "corp"

    def __init__(self, count: int, rules: int) -> None:
        rng, prose = random.Random(1), Prose(1)
        draws = ([f"group:{n}" for n in rng.sample(range(GROUPS), 8)] for _ in range(rules))
        acls = [hr.Acl(groups[:6], groups[6:]) for groups in draws]
        self.docs = [
            hr.Document(str(n), prose.text(1000), access=acls[n % rules]) for n in range(count)
        ]

    def scan(self, checkpoint: None) -> list[hr.Document]:
        return self.docs


class OpenSearch:
    """One shard, merged and warm, over one kept connection with the least client there is."""

    def __init__(self, port: int, docs: list[dict[str, object]]) -> None:
        self._connection = HTTPConnection("127.0.0.1", port)
        fields = {"text": {"type": "text"}, "access": {"type": "keyword"}}
        settings = {"number_of_shards": 1, "number_of_replicas": 0}
        self._call(
            "PUT", "", json.dumps({"settings": settings, "mappings": {"properties": fields}})
        )
        for start in range(0, len(docs), 5000):
            lines = (
                '{"index":{}}\n' + json.dumps(doc) + "\n" for doc in docs[start : start + 5000]
            )
            self._call("POST", "/_bulk", "".join(lines))
        self._call("POST", "/_forcemerge?max_num_segments=1")
        self._call("POST", "/_refresh")

    def search(self, query: str, clause: str, limit: int = 10, more: str = "") -> list[str]:
        match = json.dumps({"match": {"text": query}})
        both = f'{{"bool":{{"must":{match},"filter":{clause}}}}}'
        body = f'{{"size":{limit},"track_total_hits":false,"query":{both}{more}}}'
        return [
            hit["_source"]["id"] for hit in self._call("POST", "/_search", body)["hits"]["hits"]
        ]

    def _call(self, method: str, path: str, body: str | None = None) -> dict:
        self._connection.request(
            method, f"/pages{path}", body, {"Content-Type": "application/json"}
        )
        answer = json.loads(self._connection.getresponse().read())
        if answer.get("error") or answer.get("errors"):
            sys.exit(f"OpenSearch refused {path}: {str(answer)[:500]}")
        return answer


def search(count: int, rules: int, rounds: int) -> bool:
    """Headrace works out the person's tokens in each search. OpenSearch is handed them ready."""
    from servers.recipes import opensearch

    rng, folder = random.Random(2), WORK / "states" / "rules"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    groups = {f"user{n}": rng.sample(range(GROUPS), GROUPS_EACH) for n in range(PEOPLE)}
    (folder / "staff.py").write_text(
        "from headrace import Authority\n"
        "class Staff(Authority):\n"
        f"    def principals(self, user): return [f'group:{{n}}' for n in {groups}[user]]\n"
    )
    (folder / "headrace.toml").write_text('[authorities.corp]\ntype = "staff:Staff"\n')
    state, source = folder / ".headrace", Pages(count, rules)
    table_output = hr.SQLite(folder / "out.db")
    hr.Job("pages", source, [], [hr.Index(), table_output]).sync(state)
    table_output.open(hr.Context("pages", state))
    docs = [{"id": r.id, "text": r.text, "access": r.access} for r in table_output.records()]
    held = {user: hr.tokens(user, state) for user in groups}
    clauses = {user: json.dumps({"terms": {"access": held[user]}}) for user in groups}
    words = [
        word.lower() for doc in source.docs[:500] for word in doc.text.split() if word.isalpha()
    ]
    asks = [
        (" ".join(rng.sample(words, rng.randint(1, 3))), rng.choice(list(groups)))
        for _ in range(QUERIES)
    ]

    def ours(query: str, user: str, limit: int = 10) -> list[str]:
        return [hit.id for hit in hr.search(query, user=user, state=state, limit=limit)]

    with opensearch.serve(java="-Xms1g -Xmx1g") as server:
        peer = OpenSearch(server.port, docs)
        contenders = {
            "Headrace": ours,
            "OpenSearch": lambda query, user: peer.search(query, clauses[user]),
            "OpenSearch with snippets": lambda q, user: peer.search(q, clauses[user], 10, SNIPPETS),
        }
        for word in rng.sample(sorted(set(words)), 20):
            theirs = peer.search(word, clauses["user0"], 1000)
            if len(theirs) < 1000 and set(ours(f'"{word}"', "user0", 1000)) != set(theirs):
                sys.exit(f"the two disagree on what user0 finds for '{word}'")
        times: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(rounds):  # the early ones warm caches and Java's compiler
            for name, ask in contenders.items():
                times[name].append(median(seconds(ask, *each) for each in asks))
    fresh = [
        timed(*HEADRACE, "search", asks[0][0], "--state", state, *more)
        for more in ([], ["--as", "user0"]) * 3
    ]
    passed = int(median(map(len, held.values())))
    table(
        [f"{count:,} records, {rules:,} rules, {passed:,} tokens a person", "Median ms"],
        [
            *([name, f"{min(took) * 1000:.2f}"] for name, took in times.items()),
            ["A new `headrace search` process", f"{min(fresh[::2]).seconds * 1000:.0f}"],
            ["The same with `--as`", f"{min(fresh[1::2]).seconds * 1000:.0f}"],
        ],
    )
    ratio = min(times["OpenSearch"]) / min(times["Headrace"])
    return verdict("filtered search, times as fast as OpenSearch", ratio, least=2)


def seconds(call, *arguments) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["no-change", "revocation", "search"])
    parser.add_argument("--files", type=int, default=50_000, help="and records, in the search")
    parser.add_argument("--rules", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    met = []
    if args.only != "search":
        with tempfile.TemporaryDirectory() as folder:  # where other accounts can reach it
            os.chmod(folder, 0o755)
            tree = Tree(Path(folder) / "notes", args.files, seed=3)
            if args.only != "no-change":
                met.append(revocation(tree))
            if args.only != "revocation":
                met.append(no_change(tree, args.rounds))
    if args.only in (None, "search"):
        met.append(search(args.files, args.rules, args.rounds))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
