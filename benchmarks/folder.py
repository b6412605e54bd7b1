"""Keep a SQLite table in step with a folder: Headrace beside its peers and the bare floors.

A peer is a script `NAME_sync.py SOURCE STATE` that keeps a table `docs (path, text)` in
`STATE/out.db`, and whose opening comment pins its packages.
"""

import re
import shutil
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low

from harness import ALPHABETS, HEADRACE, WORK, Cost, environment, table, timed, verdict
from tree import Tree, configure

TARGETS = {"first sync": 3, "no change": 25, "2% changed": 15}


@dataclass
class Contender:
    name: str
    script: Sequence[object] = ()
    """Empty for Headrace."""
    costs: dict[str, Cost] = field(default_factory=dict)

    def run(self, tree: Tree, *, fresh: bool = False) -> Cost:
        state = WORK / "states" / self.name
        if fresh:
            shutil.rmtree(state, ignore_errors=True)
        tree.warm()
        if self.script:
            cost, query = timed(*self.script, tree.root, state), "SELECT path, text FROM docs"
        else:
            cost = timed(*HEADRACE, "sync", *configure(state, tree.root))
            query = "SELECT id, text FROM documents"
        tree.check(self.name, state / "out.db", query)
        return cost


def peers(folder: Path, only: str) -> list[Contender]:
    found = []
    for driver in sorted(folder.glob("*_sync.py")):
        if re.search(only, name := driver.stem.removesuffix("_sync")):
            pins = re.findall(r"[\w-]+==[\d.]*\d", driver.read_text().partition("import ")[0])
            found.append(Contender(name, [environment(pins), driver]))
    return found or sys.exit(f"no peers' drivers in {folder}; name their folder with --peers")


def large(ours: Contender, rivals: list[Contender], tree: Tree) -> bool:
    floor = Contender("floor", [sys.executable, Path(__file__).with_name("floor.py")])
    for column in TARGETS:
        if column == "2% changed":
            tree.change(0.02)
        for each in (ours, *rivals) if column == "2% changed" else (floor, ours, *rivals):
            each.costs[column] = each.run(tree, fresh=column == "first sync")
    rows: list[list[object]] = [
        [each.name, *(each.costs.get(column, "") for column in TARGETS)]
        for each in (floor, ours, *rivals)
    ]
    table([f"{len(tree.names):,} files: seconds / CPU seconds / peak MB", *TARGETS], rows)
    met = [
        verdict(
            f"{column}, times faster than the fastest peer",
            min(r.costs[column] for r in rivals).seconds / ours.costs[column].seconds,
            least=least,
        )
        for column, least in TARGETS.items()
    ]
    peak = max(cost.megabytes for cost in ours.costs.values())
    return verdict("peak MB in one process", peak, most=200) and all(met)


def small(ours: Contender, rivals: list[Contender], tree: Tree) -> bool:
    everyone = [ours, *(rival for rival in rivals if "cocoindex" in rival.name)]
    if len(everyone) == 1:
        return True
    for each in everyone:
        each.run(tree, fresh=True)
    rounds = [[each.run(tree).seconds for each in everyone] for _ in range(15)]
    medians = [median_low(column) for column in zip(*rounds, strict=True)]
    print()
    table(
        ["10 files, no change", "Median seconds"],
        [[e.name, f"{s:.3f}"] for e, s in zip(everyone, medians, strict=True)],
    )
    return verdict("times faster than CocoIndex", min(medians[1:]) / medians[0], least=1)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", type=Path, default=Path(__file__).parents[2] / "shared" / "peers"
    )
    parser.add_argument("--only", default="", help="a pattern for the peers' names")
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--alphabet", choices=ALPHABETS, default="latin")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    ours, rivals = Contender("headrace"), peers(args.peers, args.only)
    met = large(ours, rivals, Tree(WORK / "large", args.files, args.seed, args.alphabet))
    met &= small(ours, rivals, Tree(WORK / "small", 10, args.seed, args.alphabet))
    sys.exit(not met)


if __name__ == "__main__":
    main()
