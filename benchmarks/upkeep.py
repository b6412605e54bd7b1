"""What verifying, storing and replaying cost, against plain syncs of the same folder."""

import shutil
import sys
from argparse import ArgumentParser
from statistics import median_low

from harness import HEADRACE, WORK, Cost, table, timed, verdict
from tree import Tree, configure

STEPS = '["extract", { type = "store", collection = "kept" }]'


def one_round(tree: Tree, output: str) -> dict[str, Cost]:
    state, costs = WORK / "states" / "upkeep", {}

    def run(name: str, *command: str) -> None:
        tree.warm()
        costs[name] = timed(*HEADRACE, *command, *options)
        if output == "table":
            tree.check(name, state / "out.db", "SELECT id, text FROM documents")
        else:
            timed(*HEADRACE, "verify", *options)  # which fails unless every record is there

    shutil.rmtree(state, ignore_errors=True)
    options = configure(state, tree.root, output=output)
    run("first sync", "sync")
    run("no change", "sync")
    run("verify", "verify")
    shutil.rmtree(state)
    options = configure(state, tree.root, STEPS, output)
    run("first sync with store", "sync")
    if output == "table":
        (state / "out.db").unlink()
    else:
        shutil.rmtree(state / "state" / "index")
    run("replay", "replay", "kept")
    shutil.rmtree(state)
    return costs


def measure(tree: Tree, output: str, count: int) -> bool:
    rounds = [one_round(tree, output) for _ in range(count)]
    costs = {name: median_low([each[name] for each in rounds]) for name in rounds[0]}
    header = [f"{len(tree.names):,} files into the {output}", "Seconds / CPU seconds / peak MB"]
    table(header, [list(row) for row in costs.items()])
    took = {name: cost.seconds for name, cost in costs.items()}
    met = [
        verdict("verify, in no-change syncs", took["verify"] / took["no change"], most=5),
        verdict(
            "storing, in first syncs", took["first sync with store"] / took["first sync"], most=1.4
        ),
        verdict("replay, in first syncs", took["replay"] / took["first sync"], most=1),
    ]
    return all(met)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    tree = Tree(WORK / "large", args.files, seed=2)
    met = [measure(tree, output, args.rounds) for output in ("table", "index")]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
