"""Continuous mode: when each document is due to be looked at again."""

import time
from array import array
from collections import defaultdict
from collections.abc import Iterable
from math import ceil, inf

from headrace.ledger import Book, Entry


class Timetable:
    """Filled after each listing, which has looked at everything. It keeps 8 bytes a document.

    Time goes in steps of `least`, so that documents are rechecked together.
    """

    def __init__(self, least: float, greatest: float) -> None:
        self._least, self._greatest = least, greatest
        self._listed, self._size = 0.0, 0
        self._rows: dict[int, array[int]] = defaultdict(lambda: array("q"))
        """By the step in which they are due."""

    @property
    def due(self) -> float:
        """When the next recheck is, on the monotonic clock."""
        return self._listed + self._least * min(self._rows, default=inf)

    def fill(self, book: Book) -> None:
        self._listed, self._size = time.monotonic(), book.count()
        self.clear()
        self.add(book.entries())

    def clear(self) -> None:
        self._rows.clear()

    def add(self, entries: Iterable[Entry]) -> None:
        """They have just been looked at. What the next listing will do for is left out."""
        now, step = time.time(), self._step()
        for entry in entries:
            if entry.outcome in (None, "skipped"):  # failures bring a listing of their own
                due = step + max(1, ceil(_wait(entry, now) / self._least))
                if due * self._least < self._greatest:
                    self._rows[due].append(entry.row)

    def take(self, book: Book) -> list[Entry] | None:
        """Those that are due, or None if they are so many that a listing is cheaper."""
        now = self._step()
        steps = [self._rows.pop(step) for step in list(self._rows) if step <= now]
        if 2 * sum(map(len, steps)) > self._size:
            return None
        return list(book.at([row for rows in steps for row in rows]))

    def _step(self) -> int:
        return int((time.monotonic() - self._listed) / self._least)


def _wait(entry: Entry, now: float) -> float:
    """Half the time that its next change is likely to take.

    Changes are seen no more often than they are looked for, so waiting a whole interval would
    make it grow for ever. A document that has gone quiet is judged by its silence.
    """
    return max(entry.interval or 0, now - max(entry.changed, entry.first_seen)) / 2
