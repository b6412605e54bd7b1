"""A job with its lock held and its outputs open. A sync uses it, and so can your own loop."""

import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from headrace.engine.deliver import changes
from headrace.engine.deliver.changes import NOTHING, Change
from headrace.engine.job import Definition
from headrace.engine.listing import read_listing
from headrace.engine.planner import Planner, remembered
from headrace.engine.process.fetching import refusal, version_text
from headrace.engine.replay import replayable
from headrace.engine.report import Observer, Report
from headrace.engine.route import Route
from headrace.engine.run import Run
from headrace.engine.spot import spot_check
from headrace.engine.traversal import Traversal
from headrace.engine.work import Edit, Request
from headrace.ledger import Delivery, Entry, LedgerFile
from headrace.model import Context, Deletion, Document, Item, Ref, Skip
from headrace.model.errors import describe
from headrace.model.hints import Hint
from headrace.model.text import escape, unescape

_EARLIER = "in an earlier run, "


class Session:
    """Every method that writes returns once its work is durable in the outputs and the ledger."""

    def __init__(
        self, job: Definition, file: LedgerFile, state: Path, stack: ExitStack, *, write: bool
    ) -> None:
        self.job, self.book = job, file.book(job.name)
        self._state, self._write = state, write
        self._context = context_of(job, state, dry_run=not write)
        self.routes = [Route(job, branch, self.book, file.id) for branch in job.branches]
        for step in job.steps:
            step.open(self._context)
            stack.callback(step.close)
        for route in self.routes:
            stack.callback(route.close)
            route.open(self._context, write=write)
        self._used = False
        self.whole = False
        """The last sync or check covered the whole source."""

    @property
    def outputs(self) -> list[str]:
        """The outputs' names, from the first to the last."""
        return [route.name for route in self.routes]

    def fingerprints(self) -> dict[str, str]:
        """For each output, a digest of its settings and of the steps that lead to it."""
        return {route.name: route.fingerprint for route in self.routes}

    def admits(self, ref: Ref) -> bool:
        """Whether any branch would take a document of this type, size, URL and date."""
        return not all(refusal(route.outlet(), ref) for route in self.routes)

    def needs_fetch(self, *refs: Ref) -> list[Ref]:
        """Those whose version, access, steps or output settings differ for some output."""
        entries = self.book.lookup(ids := _spelled(ref.id for ref in refs))
        planner = Planner(self.job, self.routes, self.book.rules)

        def stale(ref: Ref, entry: Entry | None) -> bool:
            if entry is None:
                return True
            if ref.access is None:  # no news: it came with the document that was ingested
                ref = replace(ref, access=remembered(entry).access)
            restricted = [change.items for _, change in planner.access_changes(ref, entry)]
            return any(restricted) or bool(planner.stale(ref, entry))

        return [ref for ref, id in zip(refs, ids, strict=True) if stale(ref, entries.get(id))]

    def ingest(self, *docs: Document) -> Report:
        """Run the steps and feed the stale outputs. Documents with one id are its parts."""
        parts: dict[str, list[Document]] = {}
        for doc in docs:
            parts.setdefault(doc.id, []).append(doc)
        return self._apply(parts.values())

    def delete(self, *ids: str) -> Report:
        """Remove documents, with all their parts and all that they contain."""
        return self._apply(map(Deletion, ids))

    def remove(self, *ids: str, part: str) -> Report:
        """Remove one part of each document, until the document next changes."""
        known = [Ref(unescape(id)) for id in self.book.lookup(_spelled(ids))]
        return self._edit(known, partial(_without, escape(part)))

    def record(self, *refs: Ref) -> Report:
        """Note these versions as dealt with, leaving the outputs as they are."""
        return self._edit(refs, _noting)

    def no_data(self, *refs: Ref, reason: str = "no data") -> Report:
        """Note that these versions have nothing to index, and remove their records."""
        return self._edit(refs, partial(_skipping, describe(Skip(reason))))

    def checked(self, *ids: str, at: float | None = None) -> None:
        """Note that documents were looked at and found unchanged."""
        entries = self.book.lookup(_spelled(ids)).values()
        for entry in entries:
            entry.checked = time.time() if at is None else at
        if self._write:
            self.book.save(entries)

    def sync(
        self,
        *,
        full: bool = False,
        confirm_deletes: bool | str = False,
        retry_failed: bool = True,
        note_idle: bool = True,
        lost: int = 0,
        observer: Observer | None = None,
    ) -> Report:
        """Bring the outputs in step with the job's source.

        Without `retry_failed`, a change feed's sync leaves earlier failures for a later one.
        Without `note_idle`, one that finds nothing to do is left out of the job's history.
        The deletion guard adds `lost`, which are earlier deletions, to this sync's.
        """
        self._note_running(True)
        self.whole = True
        with self._run(observer, eager=full) as run:
            if run.open_source(self._context):
                Traversal(run.agenda, self.book, confirm_deletes=confirm_deletes, lost=lost).run(
                    full=full, retry_failed=retry_failed
                )
                run.prune()
            run.narrow_unseen()
        worth_keeping = note_idle or run.report.unchanged or self._alters_history(run.report)
        self._note_finished(run.report if worth_keeping else None)
        return run.report

    def check(
        self,
        hints: Collection[Hint],
        *,
        deletes: bool = True,
        lost: int = 0,
        observer: Observer | None = None,
    ) -> Report:
        """Sync just what the hints name, or everything if that is the only way to be sure.

        Without `deletes`, any document that is missing makes it so.
        """
        state, source = self.book.state, self.job.source
        unfinished = state.running or state.held or state.listing
        if unfinished or source.offers("changes") or not source.offers("scan_at"):
            return self.sync(lost=lost, observer=observer)
        self._note_running(True)
        self.whole = False
        with self._run(observer) as run:
            traversal = Traversal(run.agenda, self.book, confirm_deletes=False, lost=lost)
            if run.open_source(self._context):
                self.whole = not spot_check(
                    run.agenda, self.book, hints, deletes=deletes, lost=lost
                )
                if self.whole:
                    traversal.run(full=False, retry_failed=True)
        report = run.report
        worth_keeping = self.whole or is_news(report)
        for last in () if self.whole else self.book.runs(1):  # only a whole sync can clear them
            for problem in last["problems"]:
                if problem not in report.problems:
                    run.tally.problem(_EARLIER + problem.removeprefix(_EARLIER))
        self._note_finished(report if worth_keeping else None)
        return report

    def replay(self, observer: Observer | None = None) -> Report:
        """Send all that a stand-in for the job's source lists, and delete nothing it leaves out."""
        self.book.state.feed = self.book.state.listing = None  # they speak of the real source
        self._save_state()
        with self._run(observer, eager=True) as run:
            if run.open_source(self._context):
                listing = read_listing(run.agenda, partial(replayable, self.job, self.book))
                if listing.error:
                    run.tally.problem(describe(listing.error))
        return run.report

    def polish(self, *, merge: bool = False, spelling: bool = False) -> None:
        """Optimise the outputs that can be, and rebuild the spelling of those that have one."""
        for route in self.routes if self._write else ():
            if merge:
                route.crew.call(route.output.optimise)
            if spelling:
                route.crew.call(route.output.update_spelling)

    def _alters_history(self, report: Report) -> bool:
        """The last run's problems stand until another run is noted."""
        return is_news(report) or all(last["problems"] for last in self.book.runs(1))

    def _note_running(self, running: bool) -> None:
        self.book.state.running = running
        self._save_state()

    def _note_finished(self, report: Report | None) -> None:
        if self._write:
            with self.book.transaction():
                if report:
                    self.book.add_run(report)
                self._note_running(False)

    def _save_state(self) -> None:
        if self._write:
            self.book.save_state()

    def _apply(self, items: Iterable[Item]) -> Report:
        with self._run() as run:
            listing = read_listing(run.agenda, lambda: items)
        if listing.error:
            raise listing.error
        return run.report

    def _edit(self, refs: Iterable[Ref], edit: Edit) -> Report:
        with self._run() as run:
            run.agenda.request(Request(ref, escape(str(ref.id)), edit=edit) for ref in refs)
        return run.report

    def _run(self, observer: Observer | None = None, *, eager: bool = False) -> Run:
        for route in self.routes:
            if route.down and self._used:  # a session may outlast an outage
                route.open(self._context, write=self._write)
        self._used = True
        run = Run(self.job, self.book, self.routes, self._state, observer, write=self._write)
        run.agenda.coordinator.eager = eager
        return run


def context_of(job: Definition, state: Path, *, dry_run: bool = False) -> Context:
    targets = tuple(filter(None, (branch.output.target() for branch in job.branches)))
    return Context(job.name, state, targets, dry_run=dry_run, config=job.config, limits=job.limits)


def is_news(report: Report) -> bool:
    """Whether a run did more than find that all was in step."""
    changed = report.added or report.updated or report.deleted or report.skipped
    return bool(changed) or not report.ok


def _spelled(ids: Iterable[object]) -> list[str]:
    return [escape(str(id)) for id in ids]


def _without(part: str, route: Route, old: Delivery, ref: Ref) -> Change:
    return Change(None) if old is NOTHING else changes.removing_part(old, part)


def _noting(route: Route, old: Delivery, ref: Ref) -> Change:
    if any(sent.digest is None for sent in old.records.values()):
        return Change(old)  # a write was cut short, so only a real one can settle it
    stamp = route.stamp(version_text(ref.version), ref.tells_access)
    if not old.records:
        return Change(replace(old, epoch=route.state.epoch, stamp=stamp, basis=None, bound=False))
    return Change(replace(old, stamp=stamp, basis=None))


def _skipping(reason: str, route: Route, old: Delivery, ref: Ref) -> Change:
    stamp = route.stamp(version_text(ref.version), ref.tells_access)
    after = Delivery({}, route.state.epoch, stamp, skipped=reason)
    return Change(after, deletes=list(old.records), cache_keys=[])
