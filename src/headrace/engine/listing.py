"""Reading a scan or a change feed, a page at a time."""

import time
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from msgspec import Struct

from headrace.engine.agenda import PAGE, Agenda
from headrace.engine.checkpoints import packed
from headrace.engine.planner import deleting
from headrace.engine.process.fetching import fetched_ref, weight
from headrace.engine.work import Request
from headrace.model import (
    Checkpoint,
    Deletion,
    Document,
    HeadraceError,
    Item,
    Notice,
    Ref,
    Unlisted,
)
from headrace.model.text import escape

_PAGE_SECONDS = 0.05  # a slow listing must not keep its first documents waiting
_PAGE_BYTES = 4 << 20


class Listing(Struct):
    """How a listing went."""

    items: int = 0
    checkpoints: int = 0
    unlisted: list[Unlisted] = []
    error: Exception | None = None
    """What cut it short."""
    costly: bool = False
    """Listing again would read documents again."""


def read_listing(agenda: Agenda, open_listing: Callable[[], Iterable[Item]]) -> Listing:
    listing = Listing()
    refs: list[Ref] = []
    special: dict[int, Request] = {}
    size, due = 0, time.monotonic() + _PAGE_SECONDS

    def flush() -> None:
        nonlocal size, due
        listing.items += len(refs)
        listing.costly = listing.costly or None in map(attrgetter("version"), refs)
        agenda.offer(refs, special)
        refs.clear()
        special.clear()
        size, due = 0, time.monotonic() + _PAGE_SECONDS

    for item in _guarded(open_listing, listing):
        if isinstance(item, Ref):
            refs.append(item)
        elif isinstance(item, bytes):
            flush()
            listing.checkpoints += 1
            agenda.checkpoints.reach(item)
        elif isinstance(item, Unlisted):
            listing.unlisted.append(item)
        elif isinstance(item, Notice):
            agenda.coordinator.tally.notice(item)
        else:
            if item.parts:
                listing.costly = True
                agenda.has_containers |= item.parts[0].container is not None
            elif agenda.has_containers:
                flush()
                agenda.drain()  # so that the ledger knows all that the container holds
                agenda.edit(agenda.contents(item.id), deleting)
            special[len(refs)] = item
            refs.append(item.ref)
            size += item.size
        if len(refs) >= PAGE or size > _PAGE_BYTES or time.monotonic() > due:
            flush()
            if agenda.coordinator.halted:
                break
    flush()
    return listing


def _guarded(
    open_listing: Callable[[], Iterable[Item]], listing: Listing
) -> Iterator[Ref | Unlisted | Notice | Request | bytes]:
    """Catches the source's errors, and only those. Checkpoints come out packed."""
    try:
        for item in open_listing():
            if isinstance(item, (Ref, Unlisted, Notice)):
                yield item
            else:
                yield packed(item.value) if isinstance(item, Checkpoint) else _request(item)
    except Exception as error:
        listing.error = error


def _request(item: object) -> Request:
    if isinstance(item, Deletion):
        return Request(Ref(item.id), escape(str(item.id)), edit=deleting)
    if isinstance(item, Document):
        if item.part:
            raise HeadraceError(
                f"it yielded part '{item.part}' alone; yield a document's parts as a list"
            )
        parts = [item.replace()]  # the source may use its objects again
    elif isinstance(item, list) and item and all(isinstance(part, Document) for part in item):
        parts = [part.replace() for part in item]
    else:
        raise HeadraceError(f"it yielded a {type(item).__name__}; a source yields Ref or Document")
    first = parts[0]
    ref = fetched_ref(Ref(first.id, first.version), first)
    ref.access = first.access
    return Request(ref, escape(str(first.id)), parts=parts, size=weight(parts))
