"""The life of a stale document: restrict, process, deliver, conclude, save.

One coordinator, holding the job's lock, writes the ledger and the outputs.
"""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from headrace.engine.crew import Mailbox
from headrace.engine.deliver.changes import NOTHING, Change
from headrace.engine.deliver.courier import Courier
from headrace.engine.job import Definition
from headrace.engine.planner import Planner, closing, deleting
from headrace.engine.process.fetching import version_text
from headrace.engine.process.pipeline import Pipeline
from headrace.engine.process.tasks import Result, Seen, Task, Trouble
from headrace.engine.process.workers import Workers
from headrace.engine.report import Outcome, Tally
from headrace.engine.route import Route
from headrace.engine.scheduler import Scheduler
from headrace.engine.work import Edit, Work
from headrace.ledger import Book

_MOST_UNSAVED = 1000


class Coordinator:
    def __init__(
        self, job: Definition, book: Book, routes: Sequence[Route], tally: Tally, state: Path
    ) -> None:
        self.job, self.routes, self.tally = job, routes, tally
        self.planner = Planner(job, routes, book.rules)
        self.pipeline = Pipeline(job, [route.outlet() for route in routes], state)
        self.eager = False
        """Try failed documents even if they are not due, or were given up."""
        self.halted = False
        """Nothing more is fetched in this run."""
        self._book = book
        self._patient = True
        self._out_of_use = self._new_failures = 0
        self._concluded: list[Work] = []
        self._saved: list[Work] = []
        mailbox: Mailbox = SimpleQueue()
        self._workers = Workers(job, self.pipeline, mailbox, state)
        self.couriers = {
            route.name: Courier(
                route, book, lambda: self.pipeline.cache, job.retries, mailbox, self._delivered
            )
            for route in routes
        }
        couriers = list(self.couriers.values())
        self.scheduler = Scheduler(self._workers, couriers, mailbox, tally, self._processed)

    def close(self) -> None:
        for courier in self.couriers.values():
            courier.sender.stop()
        self._workers.close()

    def start(self, work: Work) -> None:
        request, entry = work.request, work.entry
        entry.stamp = None
        if request.edit:
            self._edit(work, request.edit)
        else:
            self._post(work, self.planner.access_changes(request.ref, entry))
            work.fetch_next = True
        self._proceed(work)

    def advance(self, *, blocked: bool) -> list[Work]:
        """Do all that can be done now, and return the work that the ledger has on record."""
        self.scheduler.advance(blocked=blocked)
        out_of_use = self.halted + sum(bool(route.down or route.stalled) for route in self.routes)
        if out_of_use > self._out_of_use:
            self._out_of_use = out_of_use
            for work in self.scheduler.withdraw():
                self._process(work)
        if blocked or len(self._concluded) >= _MOST_UNSAVED:
            self._save()
        saved, self._saved = self._saved, []
        return saved

    def halt(self, reason: str) -> None:
        self.halted = True
        self.tally.problem(reason)

    def _edit(self, work: Work, edit: Edit) -> None:
        entry, ref = work.entry, work.request.ref
        if edit is deleting:
            entry.gone, entry.failure = True, None
        elif edit is closing:
            entry.closed = True
        elif ref.version is not None:  # the caller vouches for this version
            entry.version, entry.gone, entry.failure = version_text(ref.version), False, None
        for route in self.routes:
            old = entry.deliveries.get(route.name, NOTHING)
            self.couriers[route.name].post(work, edit(route, old, ref))

    def _post(self, work: Work, changes: Iterable[tuple[Route, Change]]) -> None:
        for route, change in changes:
            self.couriers[route.name].post(work, change)

    def _proceed(self, work: Work) -> None:
        if work.pending:
            return
        if work.fetch_next and not work.put_off:
            work.fetch_next = False
            self._process(work)
        else:
            self._conclude(work)

    def _process(self, work: Work) -> None:
        request, entry = work.request, work.entry
        stale = self.planner.stale(request.ref, entry)
        entry.gone = False
        for route in self.routes:
            if (route.down or route.stalled or self.halted) and route.name in stale:
                del stale[route.name]
                work.stranded = True
        if stale and not (self.eager or work.attempts):
            work.excused = self.planner.waiting(request.ref, entry)
        if not stale or work.excused:
            self._post(work, self.planner.unread_changes(request.ref, entry))
            self._proceed(work)
            return
        alone = bool(entry.failure and entry.failure.fatal)
        task = Task(request.ref, entry.id, stale, access=entry.access, alone=alone)
        if self.job.replays and entry.size is not None:
            task.original = entry.size, entry.type
        if request.parts is not None:
            task.fetched, task.asked = [part.replace() for part in request.parts], True
        self.scheduler.process(work, task)

    def _processed(self, work: Work, result: Result) -> None:
        seen = result.seen
        self.tally.report.fetched += result.fetched and not work.fetched
        work.fetched |= result.fetched
        if isinstance(seen, Seen):
            work.processed, work.children = True, seen.children
            omitted = None
            for route in self.routes:
                product = result.products.get(route.name)
                if not isinstance(product, Trouble):
                    omitted = omitted or (product.omitted if product else None)
                elif product.kind == "unavailable":
                    route.stalled, work.stranded = product.reason, True
                else:
                    work.troubles.append(product)
            if omitted:
                self.tally.omit(work.entry.id, omitted)
        elif seen.kind == "gone":
            work.vanished = True
            self._edit(work, deleting)
        elif seen.kind == "unavailable":
            self.halt(seen.reason)
            work.stranded = True
        else:
            work.troubles.append(seen)
        if not work.entry.gone:
            self._post(work, self.planner.outcome_changes(work.request.ref, work.entry, result))
        self._proceed(work)

    def _delivered(self, works: list[Work]) -> None:
        for work in works:
            work.pending -= 1
            self._proceed(work)
        self._save()

    def _conclude(self, work: Work) -> None:
        entry = work.entry
        if work.troubles:
            entry.failure = self.planner.failure(work.request.ref, entry, work.troubles)
            if self._try_again(work):
                return
        elif not (work.stranded or work.put_off or work.excused or work.request.edit):
            entry.failure = None
        if not work.request.edit:  # an edit may leave records that the version does not explain
            self.planner.seal(entry)
        self._count(work)
        self._concluded.append(work)

    def _try_again(self, work: Work) -> bool:
        """Wait within this run if asked to. After one vain wait, no other document waits."""
        retries, failure = self.job.retries, work.entry.failure
        if not (failure and self._patient and all(t.kind == "retry" for t in work.troubles)):
            return False
        asked = max((t.after for t in work.troubles if t.after is not None), default=None)
        pause = retries.wait(work.attempts + 1, asked)
        if pause > retries.patience or retries.spent(
            failure.attempts, time.time() + pause - failure.since
        ):
            return False
        if work.waited >= retries.patience:
            self._patient = False
            return False
        work.attempts += 1
        work.waited += max(pause, retries.wait(work.attempts, None))
        work.troubles = []
        self._book.save([work.entry])  # so that the wait and the count survive a restart
        self.scheduler.after(pause, partial(self._process, work))
        return True

    def _count(self, work: Work) -> None:
        entry, reason = work.entry, None
        if work.troubles or work.stranded or work.excused:
            work.outcome = Outcome.FAILED
            reason = entry.reason if work.troubles else work.excused
        elif entry.gone:
            work.outcome = Outcome.DELETED if work.known else Outcome.UNSEEN
        elif work.processed and entry.outcome == "skipped":
            work.outcome, reason = Outcome.SKIPPED, entry.reason
        elif work.processed and not work.indexed:
            work.outcome = Outcome.ADDED
        if reason or not (self.halted and work.stranded):  # what was never tried has not failed
            self.tally.mark(entry.row, work.outcome, entry.id, reason)
        # Only new failures count, or the same few documents would stop every sync.
        if work.troubles and entry.failure and entry.failure.attempts <= work.attempts + 1:
            self._new_failures += 1
            limit = self.job.limits.failures
            if limit is not None and not self.halted and self._new_failures > limit:
                self.halt(f"stopped after more than {limit} failed documents (limits.failures)")

    def _save(self) -> None:
        if self._concluded:
            self._book.save(work.entry for work in self._concluded)
        self._saved += self._concluded
        self._concluded = []
