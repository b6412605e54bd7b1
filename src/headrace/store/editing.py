"""Writing to a collection directly, as programs and pushes do, and not as a job's output.

Call these within a transaction, holding the collection's lock. `inline` is as for `freeze`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from headrace.model import Document
from headrace.model.access import tokens
from headrace.model.text import escape, unescape
from headrace.store import frozen
from headrace.store.blobs import Damaged
from headrace.store.frozen import Frozen
from headrace.store.shelf import Row, Shelf
from headrace.store.updates import check_mode, no_wider, updated, within

_RUN = 1000
_RUN_BYTES = 8 << 20


def add_new(shelf: Shelf, docs: Sequence[Document], inline: int) -> list[Row | None]:
    """The short way, for whole documents with new ids. Returns the row of each that took it."""
    ids = [escape(doc.id) for doc in docs]
    taken = shelf.known(ids)
    rows: list[Row | None] = []
    payloads = []
    for id, doc in zip(ids, docs, strict=True):
        if id in taken or doc.mode != "replace":
            rows.append(None)
        else:
            payloads.append(payload := frozen.freeze(doc, inline))
            access = None if doc.access is None else tokens(doc.access)
            rows.append(Row(id, escape(doc.part), "", None, None, access, payload.body))
        taken.add(id)
    frozen.keep(shelf.database, payloads)
    shelf.write(list(filter(None, rows)))
    return rows


def apply(shelf: Shelf, updates: Iterable[Document], inline: int = 0) -> dict[str, Exception]:
    """Apply each by its mode, in order. Returns, by id, what prevented a merge."""
    unmerged: dict[str, Exception] = {}
    for run in _runs(updates):
        held = defaultdict(list)
        for row in shelf.rows(list(run)):
            held[row.id].append(row)
        gone: list[Row] = []
        changed: list[tuple[Row, Frozen]] = []
        for id, update in run.items():
            if update.mode == "delete":
                gone += [row for row in held[id] if within(unescape(row.part), update.part)]
                continue
            stored = [row for row in held[id] if row.body]
            try:
                changed += list(_changes(shelf, id, stored, update, inline))  # all parts or none
            except (Damaged, ArithmeticError, TypeError) as error:  # as for a signalling NaN
                unmerged[id] = error
        if gone:
            shelf.remove(gone)
        if changed:
            shelf.put(changed)
    return unmerged


def _runs(updates: Iterable[Document]) -> Iterator[dict[str, Document]]:
    """Updates of different documents do not depend on each other, so they are written together."""
    run: dict[str, Document] = {}
    size = 0
    for update in updates:
        check_mode(update.mode)
        if (id := escape(str(update.id))) in run or len(run) == _RUN or size > _RUN_BYTES:
            yield run
            run, size = {}, 0
        run[id] = update = update.replace()  # the caller may use its objects again
        update.access = None if update.access is None else tokens(update.access)
        size += update.size
    yield run


def _changes(
    shelf: Shelf, id: str, rows: list[Row], update: Document, inline: int
) -> Iterator[tuple[Row, Frozen]]:
    """A job's document stays that job's, so that its access and its deletion still reach it."""
    holders = {unescape(row.part): row for row in rows}
    stored = [] if update.mode == "replace" else shelf.read(rows)[1]
    for doc in updated(stored, [update]):
        if within(doc.part, update.part):
            row = holders.get(doc.part) or Row(id, escape(doc.part), "", None, None, None)
            access = no_wider(row.access if row.job else None, doc.access)
            payload = frozen.freeze(doc, inline)
            same = (row.body, row.access) == (payload.body, access) and not row.provisional
            if not (same and frozen.intact(shelf.database, payload.body)):
                row.access = access
                yield row, payload
