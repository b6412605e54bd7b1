"""A first sync into each real server, beside the engine's own client sending the same records.

Headrace is timed as a whole process: it starts, reads a folder, extracts, keeps its ledger and
sends. The client's clock runs only from the moment that it has the finished records in memory.
Both write to the same schema, and stop once all is durable and can be searched.
"""

import json
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

from harness import HEADRACE, WORK, environment, table, timed, verdict
from tree import Tree

from headrace.config.plugins import make_output
from headrace.model import Context

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers.recipes import meilisearch, opensearch, solr

CLIENTS = ["opensearch-py==3.2.0", "pysolr==3.11.0", "meilisearch==0.43.0"]
SERVERS = {
    "opensearch": lambda: opensearch.serve(java="-Xms2g -Xmx2g"),
    "solr": lambda: solr.serve(memory="2g", java=""),
    "meilisearch": meilisearch.serve,
}
FILES = {"opensearch": 20_000, "solr": 20_000, "meilisearch": 4_000}  # it indexes far more slowly
JOB = "notes"


def first_sync(tree: Tree, output: dict[str, str]) -> float:
    """The seconds that the command takes to fill the output from the folder."""
    state = WORK / "states" / output["type"]
    shutil.rmtree(state, ignore_errors=True)
    state.mkdir(parents=True)
    settings = "".join(f"{name} = {json.dumps(value)}\n" for name, value in output.items())
    (configuration := state / "headrace.toml").write_text(
        f'[outputs.out]\n{settings}[jobs.{JOB}]\noutputs = ["out"]\n'
        f'source = {{ type = "files", path = "{tree.root}" }}\n'
    )
    tree.warm()
    return timed(*HEADRACE, "sync", "--config", configuration, "--state", state / "state").seconds


def make_schema(settings: dict[str, str]) -> None:
    """The empty target that a first sync would make."""
    with closing(output := make_output(settings)):
        output.open(Context(JOB, WORK))
        output.set_identity("{}")


def race(name: str, rounds: int, one_round: Callable[[int], tuple[float, float]]) -> bool:
    """Each round gives Headrace's seconds and the client's. One more, first, warms the server."""
    times = [one_round(number) for number in range(rounds + 1)][1:]
    rows = [[n, f"{ours:.2f}", f"{theirs:.2f}"] for n, (ours, theirs) in enumerate(times, 1)]
    table([name, "Headrace, seconds", "Its own client, seconds"], rows)
    ratio = median(ours / theirs for ours, theirs in times)
    return verdict(f"{name}, times the time of its own client", ratio, most=1.25)


def engine(type: str, tree: Tree, rounds: int, threads: int) -> bool:
    client = [environment(CLIENTS), Path(__file__).with_name("output_clients.py"), type]
    with SERVERS[type]() as server:

        def fresh(index: str) -> dict[str, str]:
            if type == "solr":
                server.add_core(index)
            key = {"api_key": meilisearch.KEY} if type == "meilisearch" else {}
            return {"type": type, "url": server.url, "index": index, **key}

        def one_round(number: int) -> tuple[float, float]:
            ours = first_sync(tree, filled := fresh(f"ours{number}"))
            make_schema(empty := fresh(f"theirs{number}"))
            arguments = [*client, json.dumps(filled), empty["index"], len(tree.names), threads]
            return ours, float(subprocess.check_output(list(map(str, arguments))))

        return race(type, rounds, one_round)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SERVERS)
    parser.add_argument("--files", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1, help="for the engine's own client")
    args = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    met = []
    for type in [args.only] if args.only else SERVERS:
        tree = Tree(WORK / "outputs", args.files or FILES[type], seed=1)
        met.append(engine(type, tree, args.rounds, args.threads))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
