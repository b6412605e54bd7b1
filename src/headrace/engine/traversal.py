"""One sync: follow the change feed if that is enough, or else list everything and sweep."""

import time
from collections.abc import Callable, Iterable, Iterator

from headrace.engine.agenda import Agenda
from headrace.engine.checkpoints import packed
from headrace.engine.listing import Listing, read_listing
from headrace.engine.planner import deleting, remembered
from headrace.engine.report import Tally
from headrace.engine.retries import Patience
from headrace.engine.sweep import Sweep, close_unseen
from headrace.engine.work import Request
from headrace.ledger import Book, Entry, Position
from headrace.model import CursorExpired, Forbidden, Item, Retry, Unlisted
from headrace.model.errors import describe, redact
from headrace.model.text import escape, storable, unescape
from headrace.store.values import unpack


class Traversal:
    def __init__(
        self, agenda: Agenda, book: Book, *, confirm_deletes: bool | str, lost: int
    ) -> None:
        self._agenda, self._book, self._state = agenda, book, book.state
        coordinator = agenda.coordinator
        self._job, self._source, self._tally = (
            coordinator.job,
            coordinator.job.source,
            coordinator.tally,
        )
        self._setup = coordinator.planner.setup
        self._confirmed, self._lost = confirm_deletes, lost
        self._rows_before = len(self._tally.marks)

    def run(self, *, full: bool, retry_failed: bool) -> None:
        state = self._state
        had_feed = state.feed is not None
        if full or (state.listing and state.listing.setup != self._setup):
            state.listing = None
        due = full or time.time() - (state.listed or 0) > self._job.full_every
        if (
            due
            or (state.feed and state.feed.setup != self._setup)
            or not self._source.offers("changes")
        ):
            state.feed = None
        if state.feed and self._follow_feed(state.feed, retry_failed):
            return
        if had_feed:  # or after a crash the cursor would vouch for a half-changed configuration
            state.feed = None
            self._save_state()
        if state.listing and not self._resume(state.listing):
            return
        self._list_everything()

    def _follow_feed(self, position: Position, retry_failed: bool) -> bool:
        """False if the cursor has expired."""

        def changes() -> Iterator[Item]:
            for item in self._source.changes(unpack(position.cursor)):
                if isinstance(item, Unlisted):
                    self._state.feed = None  # only a listing can bring that part back
                yield item

        listing = self._read(changes, position, "cursor")
        if isinstance(listing.error, CursorExpired):
            return False
        report_listing(self._tally, listing, "change feed")
        if listing.items and not (listing.checkpoints or listing.error):
            self._tally.report.notes.append(
                "the change feed yielded no Checkpoint, so every sync reads these changes again"
            )
        marks = self._tally.marks
        # After an incomplete feed, the access on record may be out of date.
        if retry_failed and not (listing.error or listing.unlisted):
            self._agenda.request(_retry(e) for e in self._book.having("failed") if not marks[e.row])
        self._agenda.edit(filter(self._undeleted, self._book.having("gone")), deleting)
        self._agenda.next_round(last=True)
        self._state.baseline = len(marks)  # a feed names its deletions, so it serves as a sweep
        return True

    def _resume(self, position: Position) -> bool:
        """Finish an interrupted listing. True if a whole one is to follow at once."""
        listing = self._read(
            lambda: self._source.scan(unpack(position.checkpoint)), position, "checkpoint"
        )
        expired = isinstance(listing.error, CursorExpired)
        if expired or not (listing.error or self._agenda.coordinator.halted):
            self._end_listing()
            if expired or not listing.costly:
                return True
            self._tally.problem(
                "finished an interrupted listing; the next sync checks the rest and finds deletions"
            )
        report_listing(self._tally, listing, "listing")
        self._agenda.next_round(last=True)
        return False

    def _list_everything(self) -> None:
        started, position, state = time.time(), Position(self._setup), self._state
        self._tally.begin_listing()

        def scan() -> Iterable[Item]:
            if self._source.offers("changes"):  # first, so that nothing falls in between
                position.cursor = packed(self._source.cursor())
            return self._source.scan(None)

        listing = self._read(scan, position, "checkpoint")
        report_listing(self._tally, listing, "listing")
        finished = not (listing.error or self._agenda.coordinator.halted)
        blind = self._agenda.lost_children and not self._source.offers("exists")
        if finished:
            self._end_listing()
            if blind:
                self._tally.report.notes.append(
                    "no sweep: a document that leads to others was not fetched"
                )
            else:
                Sweep(self._agenda, self._book, listing, self._rows_before, self._lost).run(
                    confirmed=self._confirmed
                )
        self._agenda.next_round(last=True)
        if finished and not (blind or listing.unlisted):
            state.listed = started
            if self._source.offers("changes") and not state.held and self._agenda.checkpoints.clear:
                state.feed = Position(self._setup, position.cursor)

    def _read(self, items: Callable[[], Iterable[Item]], position: Position, slot: str) -> Listing:
        """Work through a listing or a feed, saving each checkpoint once it is safe."""

        def save() -> None:
            if checkpoint := self._agenda.checkpoints.ripe():
                setattr(position, slot, checkpoint)
                if slot == "checkpoint":
                    self._state.listing = position
                self._save_state()

        def patiently() -> Iterator[Item]:
            """Begun again after a wait, a listing is still a whole one."""
            patience = Patience(self._job.retries)
            while True:
                try:
                    yield from items()
                    return
                except Retry as retry:
                    patience.wait(retry)

        self._agenda.checkpoints.forget()
        self._agenda.on_settled = save
        listing = read_listing(self._agenda, patiently)
        self._agenda.next_round()
        save()
        if isinstance(listing.error, Forbidden):
            self._state.feed = None  # only a listing can open the records again
            close_unseen(self._agenda, self._book, ("",))
        close_unseen(
            self._agenda, self._book, tuple(p.prefix for p in listing.unlisted if p.forbidden)
        )
        return listing

    def _end_listing(self) -> None:
        self._agenda.on_settled = lambda: None  # work that settles late must not bring it back
        self._state.listing = None

    def _save_state(self) -> None:
        if not self._tally.report.dry_run:
            self._book.save_state()

    def _undeleted(self, entry: Entry) -> bool:
        routes = self._agenda.coordinator.routes
        return not self._tally.marks[entry.row] and any(r.name in entry.deliveries for r in routes)


def report_listing(tally: Tally, listing: Listing, what: str) -> None:
    if listing.error:
        tally.problem(f"the {what} broke off: {describe(listing.error)}")
    for part in listing.unlisted:
        where = f"'{escape(part.prefix)}'" if part.prefix else "the source"
        tally.problem(f"could not list {where}: {redact(storable(part.reason))}")


def _retry(entry: Entry) -> Request:
    ref = remembered(entry)
    if entry.failure:
        version = entry.failure.version
        ref.version, ref.url = version and unescape(version), entry.failure.url
    return Request(ref, entry.id)
