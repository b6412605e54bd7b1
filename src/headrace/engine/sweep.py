"""After a listing: delete what it left out, unless that looks like an accident."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from headrace.engine.agenda import Agenda
from headrace.engine.listing import Listing
from headrace.engine.planner import closing, deleting, remembered
from headrace.engine.report import Outcome
from headrace.engine.stopping import heed
from headrace.engine.work import Request
from headrace.ledger import Book, Entry
from headrace.ledger.held import reviewed_as
from headrace.model.errors import describe
from headrace.model.text import unescape

_FEW = 20


def close_unseen(agenda: Agenda, book: Book, prefixes: tuple[str, ...]) -> None:
    """The records under a part that the source refuses to show stay, but nobody finds them."""
    if prefixes:
        _close(agenda, book.unmarked(agenda.coordinator.tally.marks), prefixes)


def _close(agenda: Agenda, entries: Iterable[Entry], prefixes: tuple[str, ...]) -> None:
    agenda.edit((e for e in entries if unescape(e.id).startswith(prefixes) and not e.gone), closing)


class Sweep:
    """`lost` is by how many documents the job has just shrunk, in runs that count with this one."""

    def __init__(
        self, agenda: Agenda, book: Book, listing: Listing, rows_before: int, lost: int
    ) -> None:
        self._agenda, self._book, self._listing = agenda, book, listing
        self._source, self._tally = agenda.coordinator.job.source, agenda.coordinator.tally
        self._outputs = {route.name for route in agenda.coordinator.routes}
        self._baseline = book.state.baseline or rows_before
        self._rows_before = rows_before
        self._lost = book.state.lost if book.state.held else lost

    def run(self, *, confirmed: bool | str) -> None:
        """Count first. Either all the deletions go ahead, or none, or those of a named review."""
        going = self._count()
        doubted = going and confirmed is not True
        holding = bool(doubted) and (not self._listing.items or self._too_many(going))
        self._book.state.moved = self._moved if going > _FEW else 0
        reviewed = self._book.held if confirmed == self._book.state.review else ()
        free = bytearray([True]) * len(self._tally.marks)

        def leaving() -> Iterator[Entry]:
            for entry in self._unseen():
                free[entry.row] = entry.gone or not holding or entry.id in reviewed
                if free[entry.row]:
                    yield entry

        self._agenda.edit(leaving(), deleting)
        self._hold(free)

    def _hold(self, free: bytearray) -> None:
        """Record the rest for a review. The same set, held again, causes no write."""
        book, state, earlier = self._book, self._book.state, self._book.state.review
        state.held, state.review = reviewed_as(entry.id for entry in book.unmarked(free))
        state.lost = self._lost if state.held else 0
        state.baseline = self._baseline if state.held else len(self._tally.marks)
        self._tally.report.held = state.held
        if state.review != earlier and not self._tally.report.dry_run:
            with book.transaction():
                book.held.replace(entry.id for entry in book.unmarked(free))
                book.save_state()

    def _count(self) -> int:
        if self._source.offers("exists"):
            self._agenda.request(self._still_there())
            self._agenda.next_round()
        return sum(not entry.gone for entry in self._unseen())

    def _unmarked(self) -> Iterator[Entry]:
        return self._book.unmarked(self._tally.marks)

    def _unseen(self) -> Iterator[Entry]:
        prefixes = tuple(part.prefix for part in self._listing.unlisted)
        for entry in self._unmarked():
            if entry.gone and self._outputs.isdisjoint(entry.deliveries):
                continue  # only outputs that the job no longer has still hold it
            if not (prefixes and unescape(entry.id).startswith(prefixes)):
                yield entry

    def _still_there(self) -> Iterator[Request]:
        for entry in self._unseen():
            heed()
            try:
                exists = not entry.gone and self._source.exists(ref := remembered(entry))
            except Exception as error:
                self._tally.mark(entry.row, Outcome.FAILED, entry.id, f"exists: {describe(error)}")
                self._agenda.checkpoints.block()
                continue
            if exists and self._source.offers("fetch"):
                yield Request(ref, entry.id)
            elif exists:
                self._tally.mark(entry.row, Outcome.UNCHANGED)

    def _too_many(self, going: int) -> bool:
        """Of the job as it was before this run, or as it was at the last sweep.

        Newcomers do not count towards its size: stray files must not outweigh a loss.
        """
        if going + self._lost <= _FEW:
            return False
        old = going
        if self._baseline < self._rows_before:
            old = sum(entry.row < self._baseline and not entry.gone for entry in self._unseen())
        marks, stayed = self._tally.marks, self._stayed()

        def is_most(gone: int, rows: int) -> bool:
            total = gone + rows - marks.count(Outcome.UNSEEN, 0, rows) + stayed
            return self._is_most(gone, total) and self._is_most(gone - self._moved, total)

        return is_most(going, self._rows_before) or is_most(old, self._baseline)

    def _is_most(self, going: int, total: int) -> bool:
        loss = going + self._lost
        return going > 0 and loss > _FEW and loss * 2 > total + self._lost

    def _stayed(self) -> int:
        """Those under parts that could not be listed."""
        if not (prefixes := tuple(part.prefix for part in self._listing.unlisted)):
            return 0
        return sum(unescape(entry.id).startswith(prefixes) for entry in self._unmarked())

    @cached_property
    def _moved(self) -> int:
        """Pair leavers one to one with newcomers of the same content that are safely delivered."""
        leaving = Counter(entry.content for entry in self._unseen() if not entry.gone)
        moved = 0
        for entry in self._book.entries(start=self._baseline):
            arrived = self._tally.marks[entry.row] not in (Outcome.UNSEEN, Outcome.FAILED)
            if arrived and entry.content is not None and leaving[entry.content] > 0:
                leaving[entry.content] -= 1
                moved += 1
        return moved


class PartialSweep(Sweep):
    """After a listing of some rows only. It holds nothing: that takes a whole listing."""

    def __init__(
        self, agenda: Agenda, book: Book, listing: Listing, rows: Sequence[int], lost: int
    ) -> None:
        super().__init__(agenda, book, listing, 0, lost)
        self._rows = rows

    def settle(self, *, deletes: bool) -> bool:
        """False, with nothing deleted, unless the guard would surely let the deletions through."""
        if forbidden := tuple(part.prefix for part in self._listing.unlisted if part.forbidden):
            _close(self._agenda, self._unmarked(), forbidden)
        if not deletes:
            return next(self._unseen(), None) is None
        self._book.state.moved = 0
        if going := self._count():
            size = self._book.count() - self._book.count("gone")
            newcomers = max(0, len(self._tally.marks) - self._baseline)
            if going >= size or self._is_most(going, size - newcomers):
                return False
        self._agenda.edit(self._unseen(), deleting)
        return True

    def _unmarked(self) -> Iterator[Entry]:
        marks = self._tally.marks
        return self._book.at([row for row in self._rows if not marks[row]])
