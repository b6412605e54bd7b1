"""Reading the ledger for a search, which opening it each time would slow by half."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from headrace.ledger import JobState, LedgerFile
from headrace.sources.files.reading import version_of

T = TypeVar("T")
_MOST_FOLDERS = 8


def while_unchanged(read: Callable[[LedgerFile], T]) -> Callable[[Path], T]:
    """The same result for a state folder, for as long as its ledger is surely the same."""
    kept: dict[Path, tuple[str | None, T]] = {}

    def glance(state: Path) -> T:
        version, found = _version(state), kept.get(state)
        if not (version and found and found[0] == version):
            if len(kept) >= _MOST_FOLDERS:
                kept.clear()
            with closing(LedgerFile(state, create=False)) as ledger:
                found = kept[state] = version, read(ledger)
        return found[1]

    return glance


@while_unchanged
def job_states(ledger: LedgerFile) -> Mapping[str, JobState]:
    return {book.name: book.state for book in ledger.books()}


def _version(state: Path) -> str | None:
    """A commit goes to the write-ahead log and then to the file, so look in that order."""
    if not os.path.exists(f"{state}/ledger.db-wal"):
        with suppress(OSError):
            return version_of(os.stat(f"{state}/ledger.db"))
    return None
