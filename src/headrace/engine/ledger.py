"""The ledger's public face: open a job, ask about it, mend it, forget it."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from headrace.engine.accounts import JobStatus, Story, status_of, story_of
from headrace.engine.deliver.sender import Sender
from headrace.engine.job import Branch, Definition
from headrace.engine.route import Route
from headrace.engine.rules import stored_accesses
from headrace.engine.session import Session
from headrace.engine.verify import Comparison, Drift, source_drift
from headrace.ledger import Book, LedgerFile, locked
from headrace.model import ConfigError, Context, Output, Source, Unavailable
from headrace.model.errors import describe, suggest
from headrace.model.text import escape, unescape
from headrace.store.cache import Cache
from headrace.store.file import store_path

_PAGE = 1000


class Ledger:
    """What was sent where, in which version. It holds nothing open between calls."""

    def __init__(self, state: Path) -> None:
        self.state = state

    def install(self) -> None:
        """Create the schema. Whatever writes does this by itself."""
        LedgerFile(self.state, create=True).close()

    def drop(self) -> None:
        """Delete the schema with all that it holds. The outputs keep their records."""
        self.clear()
        for file in self.state.glob("ledger.db*"):
            file.unlink()

    def clear(self) -> None:
        """Forget every job. The outputs keep their records."""
        for job in self.jobs():
            self.forget(job=job)

    @contextmanager
    def open(self, job: Definition, *, dry_run: bool = False) -> Iterator[Session]:
        """Take the job's lock and open its outputs. A dry run takes no lock and writes nothing."""
        with ExitStack() as stack:
            if not dry_run:
                stack.enter_context(self._locked(job.name))
            file = stack.enter_context(closing(LedgerFile(self.state, create=not dry_run)))
            yield Session(job, file, self.state, stack, write=not dry_run)

    def jobs(self) -> dict[str, list[str]]:
        """Every job on record, with its outputs."""
        with self.books() as books:
            return {book.name: list(book.state.outputs) for book in books}

    def status(self, runs: int = 5) -> list[JobStatus]:
        with self.books() as books:
            return [status_of(book, runs) for book in books]

    def lookup(self, *ids: str, job: str | None = None) -> list[Story]:
        """All that is on record of these documents, in one job or in any."""
        # An odd id may come as the source spells it, or as records and reports do.
        spellings = {escape(name) for id in map(str, ids) for name in (id, unescape(id))}
        with self.books() as books:
            return [
                story_of(book, entry)
                for book in books
                if job in (None, book.name)
                for entry in book.lookup(spellings).values()
            ]

    def verify(
        self, job: Definition, *, repair: bool = False, take_over: bool = False
    ) -> list[Drift]:
        """Compare each output with the ledger.

        `repair` deletes extra records and marks the rest to be sent by the next sync.
        """
        with self._locked(job.name), self.open(job, dry_run=True) as session:
            drifts = []
            for route in session.routes:
                comparison = Comparison(session.book, route)
                drifts.append(drift := comparison.run())
                if repair and not drift.problem and session.book.exists:
                    if take_over:
                        route.take_over()
                    session.book.state.feed = None
                    session.book.save_state()
                    comparison.void_wrong()
                    comparison.delete_extra(job.retries)
            if job.source.offers("verify"):
                drifts.append(source_drift(job.source, Context(job.name, self.state, dry_run=True)))
            return drifts

    def reset(self, output: str, *, job: str | None = None) -> list[str]:
        """Make the next sync send everything to an output again. Returns the jobs concerned."""
        jobs = self._users(output, job)
        for name in jobs:
            with self._editing(name) as (book, _):
                book.state.outputs[output].epoch += 1
                book.save_state()
        return jobs

    def forget(
        self,
        *,
        job: str | None = None,
        output: str | None = None,
        purge: Mapping[str, Output] | None = None,
    ) -> int:
        """Drop a job, an output, or one job's share of an output. Returns how many records.

        With `purge`, which gives the outputs by name, the records are deleted from them first.
        """
        known = self.jobs()
        if output is None and job not in known:
            raise ConfigError(f"the ledger has no job '{job}'; {suggest(job or '', known)}")
        records = 0
        for name in self._users(output, job) if output else [str(job)]:
            outputs = [output] if output else known[name]
            if purge is not None and (lacking := set(outputs) - purge.keys()):
                raise ConfigError(
                    f"purging needs the settings of output '{min(lacking)}'; put them back in "
                    "the configuration, or forget without purging"
                )
            with self._editing(name) as (book, ledger_id):
                for each in outputs:
                    if purge is not None:
                        self._purge(book, ledger_id, purge[each].named(each))
                    records += self._forget(book, each)
                if output is None:
                    book.erase()
                    shutil.rmtree(Context(name, self.state).folder, ignore_errors=True)
                    book.rules.collect(stored_accesses(self.state))
        return records

    @contextmanager
    def books(self) -> Iterator[list[Book]]:
        with closing(LedgerFile(self.state, create=False)) as file:
            yield file.books()

    def _locked(self, job: str) -> AbstractContextManager[None]:
        return locked(self.state, f"job '{job}'")

    @contextmanager
    def _editing(self, job: str) -> Iterator[tuple[Book, str]]:
        with self._locked(job), closing(LedgerFile(self.state, create=True)) as file:
            yield file.book(job), file.id

    def _users(self, output: str, job: str | None) -> list[str]:
        known = {name: outputs for name, outputs in self.jobs().items() if job in (None, name)}
        if users := [name for name, outputs in known.items() if output in outputs]:
            return users
        hint = suggest(output, {name for outputs in known.values() for name in outputs})
        raise ConfigError(f"the ledger has no output '{output}'; {hint}")

    def _purge(self, book: Book, ledger_id: str, output: Output) -> None:
        job = Definition(book.name, Source(), [Branch(output)])
        with closing(Route(job, job.branches[0], book, ledger_id)) as route:
            route.open(Context(book.name, self.state), write=False)
            if route.down:
                raise Unavailable(f"output '{route.name}': {route.down}")
            if route.superseded:
                raise Unavailable(
                    f"the records of job '{book.name}' in '{route.name}' now belong to another "
                    "output of the same target; forget it without purging"
                )
            route.state.epoch += 1  # if this is cut short, nothing counts as delivered
            book.save_state()
            sender = Sender(output, job.retries)
            deliveries = (entry.deliveries.get(route.name) for entry in book.entries())
            keys = (key for delivery in deliveries if delivery for key in delivery.records)
            while page := list(islice(keys, output.batch_records)):
                for error in route.crew.call(partial(sender.delete, page)).values():
                    raise Unavailable(f"output '{route.name}': {describe(error)}")

    def _forget(self, book: Book, output: str) -> int:
        records, entries = 0, book.entries()
        with book.transaction():
            while page := list(islice(entries, _PAGE)):
                for entry in page:
                    if delivery := entry.deliveries.pop(output, None):
                        records += len(delivery.records)
                        book.release(output, list(delivery.records))
                    entry.stamp = None
                book.save(page)
            del book.state.outputs[output]
            book.state.feed = book.state.listing = None
            book.save_state()
        if store_path(self.state).exists():
            with closing(Cache(self.state, book.name)) as cache:
                cache.forget(output)
                cache.collect()
        return records
