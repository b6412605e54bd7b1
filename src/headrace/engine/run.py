"""Setting up the coordinator for one piece of work, and tidying up after it."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Self

from headrace.engine.agenda import Agenda
from headrace.engine.coordinator import Coordinator
from headrace.engine.job import Definition
from headrace.engine.planner import narrowing
from headrace.engine.preview import Preview
from headrace.engine.report import Observer, Report, Tally
from headrace.engine.retries import Patience
from headrace.engine.route import Route
from headrace.engine.rules import accesses_in_use
from headrace.engine.sweep import close_unseen
from headrace.engine.verify import Comparison
from headrace.engine.work import Request
from headrace.ledger import Book
from headrace.model import ConfigError, Context, Forbidden, Ref
from headrace.model.errors import describe
from headrace.model.text import unescape
from headrace.store.file import store_path


class Run:
    """On leaving the block, all that was offered to the agenda is settled and counted."""

    def __init__(
        self,
        job: Definition,
        book: Book,
        routes: Sequence[Route],
        state: Path,
        observer: Observer | None,
        *,
        write: bool,
    ) -> None:
        self._job, self._book, self._routes = job, book, routes
        self._state, self._write = state, write
        self._closing = ExitStack()
        if not write:  # it holds no lock, so a sync may be adding rows
            self._closing.enter_context(book.snapshot())
        self.report = Report(job.name, dry_run=not write, started=time.time())
        self.tally = Tally(
            self.report, max(book.rows(), book.state.baseline), observer or Observer()
        )
        book.rules.doubt()
        self._is_first = not self.tally.marks
        self.tally.count_steps({step.name: [0, 0] for step in job.steps})
        self._coordinator = (Coordinator if write else Preview)(
            job, book, routes, self.tally, state
        )
        self.agenda = Agenda(self._coordinator, book, state if write else None)
        self._closing.callback(self.agenda.close)
        self._closing.callback(self._coordinator.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._closing:
            if kind is None:
                self._finish()

    def open_source(self, context: Context) -> bool:
        try:
            Patience(self._job.retries).call(partial(self._job.source.open, context))
        except ConfigError:
            raise
        except Exception as error:
            self.tally.problem(describe(error))
            if isinstance(error, Forbidden):
                self._book.state.feed = None  # only a listing can open the records again
                if self._write:
                    self._book.save_state()
                close_unseen(self.agenda, self._book, ("",))
            return False
        self._closing.callback(self._close_source)
        return True

    def narrow_unseen(self) -> None:
        """A change of the job's own access needs no source, so it does not wait for one."""
        state, now = self._book.state, self._job.policy
        if state.access is not None and (state.access, state.access_mode) != (
            now.default,
            now.mode,
        ):
            all_affected = {state.access_mode, now.mode} != {"fallback"}
            self.agenda.request(
                Request(Ref(unescape(e.id)), e.id, edit=partial(narrowing, now.effective(e.access)))
                for e in self._book.unmarked(self.tally.marks)
                if (all_affected or e.access is None) and not e.gone
            )
            self.agenda.next_round(last=True)
        if state.access is None or self.agenda.checkpoints.clear:
            state.access, state.access_mode = now.default, now.mode

    def prune(self) -> None:
        """A target that is an older copy may hold what was since deleted or closed."""
        for route in self._routes:
            if self._write and route.state.prune and not route.down:
                comparison = Comparison(self._book, route)
                if not comparison.run().problem:
                    comparison.delete_extra(self._job.retries, outdated_too=True)
                if comparison.drift.problem:
                    self.tally.problem(f"output '{route.name}': {comparison.drift.problem}")
                route.state.prune = bool(comparison.drift.problem)

    def _finish(self) -> None:
        self.agenda.next_round()
        self.agenda.next_round(last=True)
        for route in self._routes:
            if self._write:
                route.conclude()
            if reason := route.down or route.stalled:
                self.tally.problem(f"output '{route.name}': {reason}")
            route.stalled = None
            if route.shared:
                self.report.notes.append(
                    f"another ledger has written job '{self._job.name}' to '{route.name}'; if it "
                    "is out of use, `headrace verify --repair --take-over` clears its records"
                )
        if self._write:
            self._book.save_state()
            in_use = partial(accesses_in_use, self._book, self._state)
            self._book.rules.tidy(None if self._is_first else in_use)
            if not self.report.problems and store_path(self._state).exists():
                self._coordinator.pipeline.cache.collect()
        self.tally.total()

    def _close_source(self) -> None:
        with suppress(Exception):  # all that it gave has been recorded
            self._job.source.close()
