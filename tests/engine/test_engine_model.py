"""Whatever came before, a clean sync equals a rebuild, and nothing leaks on the way.

HEADRACE_HISTORIES=3000 runs many more histories.
"""

import os
import shutil
from copy import deepcopy
from itertools import count

import pytest
from engine.simulation import World, watch_ledger

HISTORIES = int(os.environ.get("HEADRACE_HISTORIES", "60"))


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_any_history_ends_in_step(seed, tmp_path, monkeypatch):
    world = World(seed, tmp_path)
    watch_ledger(monkeypatch, world.tick)
    for _ in range(16):
        for _ in range(world.random.randint(0, 4)):
            world.change()
        luck = world.random.random()
        if luck < 0.15:
            world.settle()
            continue
        if luck < 0.7:
            world.storm()
        if 0.55 < luck < 0.9:
            world.crash_at = world.random.randrange(60)
        world.sync()
    world.settle()


@pytest.mark.parametrize("seed", range(HISTORIES // 15))
def test_a_crash_at_any_point_is_made_good(seed, tmp_path, monkeypatch):
    world = before = World(seed, tmp_path / "before")
    watch_ledger(monkeypatch, lambda: world.tick())
    world.settle()
    for change in (world.edit, world.share, world.rename, world.reconfigure, world.change):
        change()
    for point in count():
        world = deepcopy(before)
        world.state = shutil.copytree(before.state, tmp_path / str(point))
        world.crash_at = point
        if world.sync():
            break
        # Going back is the hardest case: the ledger's old word must no longer be believed.
        world.random.seed(point)
        for change in (world.revert, world.revert_setup, world.delete):
            if world.random.random() < 0.6:
                change()
        world.settle()
    assert point > 10
