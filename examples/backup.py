"""Copy a state folder, even while it is in use: python backup.py STATE COPY

The embedded index is left out, since the first sync after a restore builds it again.
"""

import fcntl
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

# The store goes first: a ledger notices a store that is behind it, but not one that is ahead.
DATABASES = ("store.db", "ledger.db", "sources/*/*.db")
FILES = ("*token", "serve.json", "known-archives/*")


def back_up(state: Path, copy: Path) -> None:
    draft = copy.with_name(f"{copy.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700, parents=True)
    for patterns, carry in ((DATABASES, snapshot), (FILES, shutil.copy2)):
        for path in (path for pattern in patterns for path in state.glob(pattern)):
            (place := draft / path.relative_to(state)).parent.mkdir(parents=True, exist_ok=True)
            carry(path, place)
    if (state / "archive").exists():
        copy_archive(state / "archive", draft / "archive")
    os.sync()
    draft.rename(copy)


def snapshot(database: Path, copy: Path) -> None:
    with closing(sqlite3.connect(database)) as live, closing(sqlite3.connect(copy)) as new:
        live.backup(new)


def copy_archive(archive: Path, copy: Path) -> None:
    """New products wait meanwhile."""
    catalogue = ".catalogue/catalogue.db"
    lock = os.open(archive / ".catalogue/incoming", os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.copytree(archive, copy)
        for torn in copy.glob(f"{catalogue}*"):
            torn.unlink()
        snapshot(archive / catalogue, copy / catalogue)
    finally:
        os.close(lock)


if __name__ == "__main__":
    if len(sys.argv) != 3 or not Path(sys.argv[1], "ledger.db").exists():
        sys.exit("usage: backup.py STATE COPY, where STATE is a folder that holds ledger.db")
    if os.path.lexists(sys.argv[2]):
        sys.exit(f"{sys.argv[2]} exists already; give each backup a new name")
    back_up(Path(sys.argv[1]), Path(sys.argv[2]))
