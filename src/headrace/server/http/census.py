"""Counting a job's documents reads an index of them all, which polling must not repeat."""

import threading
import time
from typing import NamedTuple

from headrace.engine.accounts import Counts, JobStatus, brief_status_of, counts_of
from headrace.ledger import Book

_DOCUMENTS_PER_SECOND = 200_000  # at which counting takes about a hundredth of a core


class _Count(NamedTuple):
    counts: Counts
    edition: object
    """It differs after any sync."""
    rests_until: float


class Census:
    """A job that rests is counted once. While a large one changes, its counts lag by seconds."""

    def __init__(self) -> None:
        self._kept: dict[str, _Count] = {}
        self._lock = threading.Lock()

    def status(self, book: Book, runs: int) -> JobStatus:
        edition = book.state, book.rows(), book.runs(1)
        with self._lock:
            kept = self._kept.get(book.name)
            changed = not kept or kept.edition != edition or book.state.running
            if not kept or (changed and time.monotonic() >= kept.rests_until):
                counts = counts_of(book)
                rest = counts.documents / _DOCUMENTS_PER_SECOND
                kept = self._kept[book.name] = _Count(counts, edition, time.monotonic() + rest)
        return brief_status_of(book, runs, kept.counts)
