"""The thread that syncs one push job whenever its inbox has something."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeAlias

from headrace.bulk.tickets import Ticket, Tickets
from headrace.engine.job import Definition
from headrace.engine.session import Session
from headrace.model.errors import describe
from headrace.sources.push import Push
from headrace.store.inbox import Inbox
from headrace.store.tidy import tidy

Opener: TypeAlias = Callable[[Definition], AbstractContextManager[Session]]

_SYNC_BYTES = 256 << 20  # the inbox is emptied only between syncs
_IDLE_SECONDS = 0.5  # after which the job's lock is left to the command line
_RETRY_SECONDS = 60
_log = logging.getLogger("headrace")


class Loader:
    def __init__(self, job: Definition, inbox: Inbox, open_session: Opener) -> None:
        assert isinstance(job.source, Push)
        self.job, self.inbox, self.tickets = job, inbox, Tickets(inbox)
        self._source, self._open = job.source, open_session
        self._source.enough, self._source.keep_after = self._enough, 0
        self._woken = threading.Event()
        self._done = 0
        """The position up to which all is delivered, and its senders know of any failures."""
        self._awaited = 0
        """The position at which the present sync ends, because an ingest is waiting for it."""
        self._retry_at: float | None = 0
        """When to try failed documents again. Not at every push, since trying may be costly."""
        self._needs_review = self._stopped = False
        self._trouble: str | None = None
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def start(self) -> None:
        self.wake()  # the last server may have left work
        self._thread.start()

    def stop(self, seconds: float) -> None:
        self._stopped = True
        self.wake()
        self._thread.join(seconds)

    def wake(self) -> None:
        self._woken.set()

    def _serve(self) -> None:
        setbacks, retries = 0, self.job.retries
        while True:
            pause = None if self._retry_at is None else _RETRY_SECONDS
            self._woken.wait(min(retries.wait(setbacks, None), 10) if setbacks else pause)
            if self._stopped:
                return
            try:
                self._work()
            except Exception as error:  # such as a sync from the command line, holding the lock
                self._note(describe(error))
            setbacks = setbacks + 1 if self._trouble else 0
            for ticket in self.tickets.waiting():
                if self._trouble and time.monotonic() - ticket.since >= retries.patience:
                    ticket.finish(
                        f"the records are stored, but not all are searchable yet: {self._trouble}; "
                        "the server keeps trying"
                    )

    def _work(self) -> None:
        self._woken.clear()
        with self._open(self.job) as session:
            while self._sync(session) and not self._stopped:
                if not self._woken.wait(_IDLE_SECONDS):
                    self._sync(session)  # for the source to drop what is now delivered
                    tidy(self.inbox.database)
                    return

    def _sync(self, session: Session) -> bool:
        self._woken.clear()
        source, self._awaited = self._source, 0
        retrying = self._retry_at is not None and self._retry_at <= time.monotonic()
        report = session.sync(retry_failed=retrying)
        if retrying or self._retry_at is None:
            self._retry_at = time.monotonic() + _RETRY_SECONDS if report.failed else None
        self._needs_review |= bool(report.failed or report.skipped or source.left_out)
        if report.held:
            _log.warning("%s: deletions are held; see `headrace status`", self.job.name)
        self._note("; ".join(report.problems) or None)
        if report.problems:
            return False
        if self._needs_review:
            self.tickets.review(session.book, self._done, source.reached, source.left_out)
        self._done = source.keep_after = max(self._done, source.reached)
        self._needs_review, source.left_out = False, {}
        waiting = self.tickets.waiting()  # first, so that all their batches are in the inbox
        if following := next(self.inbox.batches(self._done), None):
            self.wake()
        for ticket in waiting:
            if not following or following.position > ticket.goal:
                ticket.finish(_polish(session, ticket))
        return True

    def _enough(self, position: int, size: int) -> bool:
        self._awaited = self._awaited or max((t.goal for t in self.tickets.waiting()), default=0)
        return self._stopped or size > _SYNC_BYTES or 0 < self._awaited <= position

    def _note(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            _log.warning("%s: %s", self.job.name, trouble)
        self._trouble = trouble


def _polish(session: Session, ticket: Ticket) -> str | None:
    """What the ingest asked for at its end. Returns what went wrong."""
    try:
        session.polish(merge=ticket.begin.final_merge, spelling=ticket.begin.update_spelling)
    except Exception as error:
        return f"the records are searchable, but the last touches failed: {describe(error)}"
    return None
