"""What a job's loader and its ingests tell each other."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from headrace.bulk.messages import Begin, Rejected
from headrace.ledger import Book
from headrace.model.text import escape
from headrace.store import pushed
from headrace.store.inbox import Batch, Inbox


class Ticket:
    def __init__(self, begin: Begin) -> None:
        self.begin, self.ingest = begin, os.urandom(8).hex()
        self.failures: deque[Rejected] = deque()
        self.skipped = 0
        self.goal = 0
        """The position in the inbox that the ingest's end waits for."""
        self.since = 0.0
        self.done = threading.Event()
        self.problem: str | None = None

    def await_position(self, position: int) -> None:
        self.goal = position
        self.since = time.monotonic()

    def finish(self, problem: str | None) -> None:
        self.problem = problem
        self.done.set()


class Tickets:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._issued: dict[str, Ticket] = {}

    @contextmanager
    def issue(self, begin: Begin) -> Iterator[Ticket]:
        ticket = Ticket(begin)
        self._issued[ticket.ingest] = ticket
        try:
            yield ticket
        finally:
            del self._issued[ticket.ingest]

    def waiting(self) -> list[Ticket]:
        return [t for t in list(self._issued.values()) if t.since and not t.done.is_set()]

    def review(self, book: Book, after: int, through: int, left_out: Mapping[str, str]) -> None:
        """Tell each ingest which of its records in these batches did not reach the outputs."""
        for batch in self._inbox.batches(after):
            if batch.position > through:
                return
            if ticket := self._issued.get(batch.ingest):
                self._review(batch, ticket, book, left_out)

    def _review(
        self, batch: Batch, ticket: Ticket, book: Book, left_out: Mapping[str, str]
    ) -> None:
        records = pushed.split(self._inbox.data(batch))
        ids = [escape(pushed.decode(record).id) for record in records]
        entries = book.lookup(set(ids))
        for id, record in zip(ids, records, strict=True):
            entry = entries.get(id)
            if reason := left_out.get(id) or (entry and entry.failure and entry.failure.reason):
                ticket.failures.append(Rejected(record.copy(), reason))
            elif entry and entry.outcome == "skipped":
                ticket.skipped += 1
