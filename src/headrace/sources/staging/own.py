"""Recognising archives, state folders and configurations, whichever job they belong to."""

import os
from collections.abc import Collection

CONFIGURATION = "headrace.toml"
_CATALOGUE, _LOCKS, _DATABASES = ".catalogue", "locks", ("ledger.db", "store.db")


def is_own(folder: str) -> bool:
    """Whether it is an archive or a state folder."""

    def holds(name: str) -> bool:
        return os.path.lexists(f"{folder}/{name}")

    return holds(_CATALOGUE) or (holds(_LOCKS) and any(map(holds, _DATABASES)))


def holds_own(folder: str, paths: Collection[str]) -> bool:
    """Whether any of these is to be found among the paths below a folder."""
    for path in paths:
        parent, _, name = path.rpartition("/")
        if name in (CONFIGURATION, _CATALOGUE) or (name == _LOCKS and is_own(f"{folder}/{parent}")):
            return True
    return False
