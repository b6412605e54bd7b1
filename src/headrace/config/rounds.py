"""One run after another of the same job, with its lock held only during each."""

import os
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import TypeAlias

from headrace.config.heap import give_back_memory
from headrace.config.ledger import Ledger
from headrace.config.state import Place
from headrace.engine.job import Definition
from headrace.engine.report import Observer, Report
from headrace.engine.session import Session, context_of, is_news
from headrace.engine.stopping import Stopped, heed, pause
from headrace.ledger import Book, Busy
from headrace.model import ConfigError, HeadraceError
from headrace.model.errors import describe
from headrace.model.hints import Hint

Around: TypeAlias = Callable[[], AbstractContextManager[Observer | None]]
Work: TypeAlias = Callable[[Session, Observer | None], Report]

_GUARD_SECONDS = 600  # deletions within this time count together
_LONGEST_RETRY = 600
_AFTER_CANCEL = 60
_LOCK_SECONDS = 0.25


class Rounds:
    def __init__(
        self,
        job: Definition,
        state: Place,
        on_report: Callable[[Report], object],
        around: Around,
        *,
        retry: float,
    ) -> None:
        self._job, self._ledger = job, Ledger(state)
        self._on_report, self._around = on_report, around
        self.context = context_of(job, self._ledger.state)
        self.due = 0.0
        """When the next whole sync is, on the monotonic clock."""
        self.full = False
        self.confirm_deletes: bool | str = False
        """With `full`, for the first run only."""
        self.note: str | None = None
        """For the next report."""
        self._retry = self._first_retry = retry
        self._whole = False
        self._setup: dict[str, str] | None = None
        """That of the last run, unless it was cut short."""
        self._losses = _Losses()

    def sync(
        self,
        session: Session,
        observer: Observer | None,
        hints: Collection[Hint] | None = None,
        *,
        deletes: bool = True,
    ) -> Report:
        """What the hints name if that will do, and else everything."""
        folder = getattr(self._job, "folder", None)
        session.book.state.folder = os.fsencode(folder) if folder else None
        lost = self._losses.recent()
        if hints and time.monotonic() < self.due and session.fingerprints() == self._setup:
            report = session.check(hints, deletes=deletes, lost=lost, observer=observer)
        else:
            report = session.sync(
                full=self.full, confirm_deletes=self.confirm_deletes, lost=lost, observer=observer
            )
        self._losses.measure(session.book, report)
        self._whole, self._setup = session.whole, session.fingerprints()
        return report

    def run(self, work: Work, *, every: float) -> bool:
        """Do the work, report it, and plan the next whole sync. False if it was cut short."""
        self._whole, finished = True, False
        try:
            report = self._when_free(work)
            finished = report is not None
        except ConfigError:
            raise
        except (HeadraceError, OSError) as error:
            report = Report(self._job.name, problems=[describe(error)], started=time.time())
        self.full = self.confirm_deletes = False
        if not finished:
            self._setup = None  # so that the next run makes up for it
        if report is None:
            self.due = time.monotonic() + min(every, _AFTER_CANCEL)
            return False
        self._plan(report, every)
        if self.note:
            report.notes.append(self.note)
            self.note = None
        self._on_report(report)
        give_back_memory()
        return finished

    def _when_free(self, work: Work) -> Report | None:
        """None if this one run was cancelled."""
        while True:
            try:
                with self._around() as observer, self._ledger.open(self._job) as session:
                    return work(session, observer)
                return None  # `around` has absorbed the cancellation
            except Stopped:
                heed()
                return None
            except Busy:
                pause(_LOCK_SECONDS)

    def _plan(self, report: Report, every: float) -> None:
        """Trouble brings the next whole sync forward, less so each time that it persists."""
        now, troubled = time.monotonic(), report.failed or report.problems
        if self._whole:
            self.due = now + every
        if troubled:
            self.due = min(self.due, now + self._retry)
        if self._whole:
            longer = max(self._first_retry, min(2 * self._retry, _LONGEST_RETRY))
            self._retry = longer if troubled else self._first_retry


class _Losses:
    """By how much the job has shrunk of late, so that many small runs cannot evade the guard."""

    def __init__(self) -> None:
        self._size: int | None = None
        self._earlier: deque[tuple[float, int]] = deque()
        """The job's size before each loss, with the time of the loss."""

    def measure(self, book: Book, report: Report) -> None:
        if book.state.held:  # the ledger keeps the count until the deletions are settled
            self._size = None
            self._earlier.clear()
        elif self._size is None or is_news(report):
            size = book.count() - book.count("gone")
            # A move's new name may have been counted by an earlier run.
            if (loss := min((self._size or 0) - size, report.deleted - book.state.moved)) > 0:
                self._earlier.append((time.monotonic(), size + loss))
            self._size = size

    def recent(self) -> int:
        while self._earlier and self._earlier[0][0] < time.monotonic() - _GUARD_SECONDS:
            self._earlier.popleft()
        now = self._size or 0
        return max([now, *(size for _, size in self._earlier)]) - now
