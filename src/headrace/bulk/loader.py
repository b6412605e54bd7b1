"""The thread that syncs one push job whenever its inbox has something."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TypeAlias

from headrace.bulk.tickets import Ticket, Tickets
from headrace.engine.job import Definition
from headrace.engine.report import Observer, Report
from headrace.engine.session import Session
from headrace.engine.stopping import Stopped, stoppable
from headrace.ledger import Busy
from headrace.model import Unavailable
from headrace.model.errors import describe
from headrace.sources.push import Push
from headrace.store.inbox import Inbox
from headrace.store.tidy import tidy

Opener: TypeAlias = Callable[[Definition], AbstractContextManager[Session]]

_SYNC_BYTES = 256 << 20  # the inbox is emptied only between syncs
_IDLE_SECONDS = 0.5  # after which the job's lock is left to the command line
_RETRY_SECONDS = 60
_GONE = "the job is no longer served"
_STORED = "the records are stored, but not all are searchable yet"


class Loader:
    def __init__(
        self,
        job: Definition,
        inbox: Inbox,
        open_session: Opener,
        on_report: Callable[[Report], object] = lambda report: None,
        around: Callable[[], AbstractContextManager[Observer | None]] = nullcontext,
    ) -> None:
        """`around` is entered for each sync, and yields its observer."""
        self.job, self.inbox, self.tickets = job, inbox, Tickets(inbox)
        self._open, self._on_report, self._around = open_session, on_report, around
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._resting = False
        self._excuse: str | None = None
        """Why ingests are not to wait for the outputs."""
        self._done = 0
        """The position up to which all is delivered, and its senders know of any failures."""
        self._awaited = 0
        """The position at which the present sync ends, because an ingest is waiting for it."""
        self._retry_at: float | None = 0
        """When to try failed documents again. Not at every push, since trying may be costly."""
        self._needs_review = False
        self._trouble: str | None = None
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def start(self) -> None:
        self.wake()  # the last server may have left work
        self._thread.start()

    def stop(self, seconds: float) -> None:
        self._stopped.set()
        self.rest(_GONE)
        self._thread.join(seconds)

    def check_served(self) -> None:
        if self._stopped.is_set():
            raise Unavailable(f"{_GONE}; what was acknowledged is stored")

    def wake(self) -> None:
        self._woken.set()
        for ticket in self.tickets.waiting() if self._excuse else ():
            ticket.finish(f"{_STORED}: {self._excuse}")

    def rest(self, excuse: str | None = None) -> None:
        """Let go of the job's lock. Records are still stored, and `resume` delivers them."""
        self._resting, self._excuse = True, excuse
        self.wake()

    def resume(self) -> None:
        if self._resting and not self._stopped.is_set():
            self._resting, self._excuse = False, None
            self.wake()

    def reconfigure(self, job: Definition) -> None:
        """Go on with other settings, for the same collection, after the present sync."""
        self.job = job
        self.wake()

    def _serve(self) -> None:
        with suppress(Stopped), stoppable(self._stopped):
            self._keep_working()

    def _keep_working(self) -> None:
        setbacks = 0
        while True:
            retries = self.job.retries
            pause = None if self._retry_at is None else _RETRY_SECONDS
            self._woken.wait(min(retries.wait(setbacks, None), 10) if setbacks else pause)
            self._woken.clear()
            if self._stopped.is_set():
                return
            if self._resting:
                continue
            try:
                self._work()
            except Busy as error:  # a sync from the command line, which is no failure
                self._trouble = describe(error)
            except Exception as error:
                self._trouble = trouble = describe(error)
                self._on_report(Report(self.job.name, problems=[trouble], started=time.time()))
            setbacks = setbacks + 1 if self._trouble else 0
            for ticket in self.tickets.waiting():
                if self._trouble and time.monotonic() - ticket.since >= retries.patience:
                    ticket.finish(f"{_STORED}: {self._trouble}; the server keeps trying")

    def _work(self) -> None:
        with self._open(self.job) as session:
            while self._sync(session):
                if self._resting or session.job is not self.job:
                    self.wake()
                    return
                if not self._woken.wait(_IDLE_SECONDS):
                    self._sync(session)  # for the source to drop what is now delivered
                    tidy(self.inbox.database)
                    return

    def _sync(self, session: Session) -> bool:
        self._woken.clear()
        source, self._awaited = session.job.source, 0
        assert isinstance(source, Push)
        source.enough, source.delivered = self._enough, self._done
        # Another run, such as the command line's, may have delivered what ingests wait for.
        self._needs_review |= any(batch.applied for batch in self.inbox.load(self._done, 1))
        retrying = self._retry_at is not None and self._retry_at <= time.monotonic()
        with self._around() as observer:
            report = session.sync(retry_failed=retrying, note_idle=False, observer=observer)
        self._on_report(report)
        if retrying or self._retry_at is None:
            self._retry_at = time.monotonic() + _RETRY_SECONDS if report.failed else None
        self._needs_review |= bool(report.failed or report.skipped or source.left_out)
        self._trouble = "; ".join(report.problems) or None
        if report.problems:
            return False
        if self._needs_review:
            self.tickets.review(session.book, self._done, source.reached, source.left_out)
        self._done = max(self._done, source.reached)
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
        return self._resting or size > _SYNC_BYTES or 0 < self._awaited <= position


def _polish(session: Session, ticket: Ticket) -> str | None:
    """What the ingest asked for at its end. Returns what went wrong."""
    try:
        session.polish(merge=ticket.begin.final_merge, spelling=ticket.begin.update_spelling)
    except Exception as error:
        return f"the records are searchable, but the last touches failed: {describe(error)}"
    return None
