"""What verifying, storing and replaying cost, against plain syncs of the same folder."""

import shutil
import sys
from argparse import ArgumentParser
from statistics import median_low

from harness import HEADRACE, WORK, Cost, table, timed, verdict
from tree import Tree, configure

QUERY = "SELECT id, text FROM documents"
STEPS = '["extract", { type = "store", collection = "kept" }]'


def one_round(tree: Tree) -> dict[str, Cost]:
    state, costs = WORK / "states" / "upkeep", {}

    def run(name: str, *command: str) -> None:
        costs[name] = timed(*HEADRACE, *command)
        tree.check(name, state / "out.db", QUERY)

    shutil.rmtree(state, ignore_errors=True)
    options = configure(state, tree.root)
    run("first sync", "sync", *options)
    run("no change", "sync", *options)
    run("verify", "verify", *options)
    shutil.rmtree(state)
    options = configure(state, tree.root, STEPS)
    run("first sync with store", "sync", *options)
    for file in state.glob("out.db*"):
        file.unlink()
    run("replay", "replay", "kept", *options)
    shutil.rmtree(state)
    return costs


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    tree = Tree(WORK / "large", args.files, seed=2)
    rounds = [one_round(tree) for _ in range(args.rounds)]
    costs = {name: median_low([each[name] for each in rounds]) for name in rounds[0]}
    table(
        [f"{args.files:,} files", "Seconds / CPU seconds / peak MB"],
        [list(c) for c in costs.items()],
    )
    took = {name: cost.seconds for name, cost in costs.items()}
    met = [
        verdict("verify, in no-change syncs", took["verify"] / took["no change"], most=5),
        verdict(
            "storing, in first syncs", took["first sync with store"] / took["first sync"], most=1.4
        ),
        verdict("replay, in first syncs", took["replay"] / took["first sync"], most=1),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
