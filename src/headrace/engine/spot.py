"""Syncing a few documents, which hints or a timetable have named."""

from collections.abc import Collection
from functools import partial

from headrace.engine.agenda import Agenda
from headrace.engine.listing import read_listing
from headrace.engine.sweep import PartialSweep
from headrace.engine.traversal import report_listing
from headrace.ledger import Book
from headrace.model.hints import Hint
from headrace.model.text import escape

_LAST = "\U0010ffff" * 4  # sorts after any way for an id to go on


def spot_check(
    agenda: Agenda, book: Book, hints: Collection[Hint], *, deletes: bool, lost: int
) -> bool:
    """False if only a whole listing can tell what to do."""
    coordinator, tally = agenda.coordinator, agenda.coordinator.tally
    spans = [(id := escape(str(hint.id)), id + _LAST * hint.prefix) for hint in hints]
    rows = sorted(set(book.rows_between(spans)))
    listing = read_listing(agenda, partial(coordinator.job.source.scan_at, hints))
    agenda.next_round()
    if listing.error or agenda.lost_children:  # a whole listing knows what each calls for
        return False
    report_listing(tally, listing, "listing")
    sweep = PartialSweep(agenda, book, listing, rows, lost)
    return coordinator.halted or sweep.settle(deletes=deletes)
