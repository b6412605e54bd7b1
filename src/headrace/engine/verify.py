"""Reading an output back and comparing it with the ledger."""

from array import array
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from headrace.engine.deliver.sender import Sender
from headrace.engine.retries import Retries
from headrace.engine.route import Route
from headrace.ledger import Book, Delivery, Entry, Sent
from headrace.model import Context, Record, Source, Tokens
from headrace.model.access import tokens
from headrace.model.errors import describe
from headrace.model.text import escape

_PAGE = 500
_EXAMPLES = 5


class Drift(Struct):
    """How one output differs from the ledger. The counts are of records."""

    job: str
    output: str
    checked: int = 0
    missing: int = 0
    extra: int = 0
    different: int = 0
    unconfirmed: int = 0
    """A sync was cut short, or failed, while sending these."""
    examples: list[str] = []
    """The ids of a few documents concerned."""
    repaired: bool = False
    problem: str | None = None

    @property
    def ok(self) -> bool:
        drifted = self.missing or self.extra or self.different or self.unconfirmed
        return not self.problem and (self.repaired or not drifted)

    def to_dict(self) -> dict[str, Any]:
        return dict(to_builtins(self), ok=self.ok)


def source_drift(source: Source, context: Context) -> Drift:
    """How a source's own copies differ from what it wrote. The counts are of documents."""
    drift = Drift(context.job, "source")
    try:
        source.open(context)
        with closing(source):
            for id, flaw in source.verify():
                drift.checked += 1
                if flaw:
                    drift.missing += flaw == "missing"
                    drift.different += flaw != "missing"
                    drift.examples = [*drift.examples, escape(id)][:_EXAMPLES]
                    drift.problem = "restore their files from a backup"
    except Exception as error:
        drift.problem = describe(error)
    return drift


class Comparison:
    """Needs four bytes for each document, beside the keys of the extra records."""

    def __init__(self, book: Book, route: Route) -> None:
        self._book, self._route = book, route
        self.drift = Drift(book.name, route.name)
        self._found = array("I", bytes(4 * book.rows()))
        self._wrong: dict[int, list[str]] = {}
        self._extra: list[str] = []
        self._outdated: list[str] = []
        """Records that are wrong, or may be, and that the ledger means to send again anyway."""

    def run(self) -> Drift:
        route, drift = self._route, self.drift
        if route.down or not route.output.offers("records"):
            drift.problem = route.down or "it cannot be read back; `reset` sends everything again"
            return drift
        try:
            route.crew.call(self._read_back)
        except Exception as error:
            drift.problem = describe(error)
            return drift
        for entry, delivery in self._deliveries():
            confirmed = sum(map(_confirmed, delivery.records.values()))
            drift.unconfirmed += len(delivery.records) - confirmed
            if missing := confirmed - self._found[entry.row]:
                drift.missing += missing
                self._example(entry.id)
                self._wrong[entry.row] = list(delivery.records)
        return drift

    def void_wrong(self) -> None:
        """Make the next sync send again what is missing or different."""
        entries = (self._voided(e, d) for e, d in self._deliveries() if e.row in self._wrong)
        while page := list(islice(entries, _PAGE)):
            self._book.save(page)

    def delete_extra(self, retries: Retries, *, outdated_too: bool = False) -> None:
        route = self._route
        keys = self._outdated if outdated_too else []
        if self._extra and route.shared:
            self.drift.problem = (
                "another ledger also wrote this job here, so the extra records were left; "
                "if it is no longer in use, add --take-over"
            )
        else:
            keys = keys + self._extra
        if not keys:
            return
        sender = Sender(route.output, retries)
        try:
            route.mark()  # so that a copy from before now is noticed
            for error in route.crew.call(partial(sender.delete, keys)).values():
                self.drift.problem = describe(error)
        except Exception as error:
            self.drift.problem = describe(error)

    def _read_back(self) -> None:
        records, name = iter(self._route.output.records()), self._route.name
        while page := [(r.key, r.id, self._summary(r)) for r in islice(records, _PAGE)]:
            entries = self._book.lookup({id for _, id, _ in page})
            self.drift.checked += len(page)
            for key, id, summary in page:
                entry = entries.get(id)
                delivery = entry.deliveries.get(name) if entry else None
                sent = delivery.records.get(key) if delivery else None
                if not (entry and delivery and sent):
                    self.drift.extra += 1
                    self._extra.append(key)
                    self._example(id)
                    continue
                wrong = summary != (sent.digest, sent.access)
                if wrong and (sent.digest is None or delivery.epoch != self._route.state.epoch):
                    self._outdated.append(key)
                if _confirmed(sent):
                    self._found[entry.row] += 1
                    if wrong:
                        self.drift.different += 1
                        self._wrong.setdefault(entry.row, []).append(key)
                        self._example(id)

    def _summary(self, record: Record) -> tuple[str, Tokens] | None:
        """None unless the record's content is what its own digest says."""
        try:
            sound = self._route.output.packer or record.checksum() == record.digest
            return (record.digest, tokens(record.access)) if sound else None
        except (AttributeError, TypeError, ValueError):  # altered into something that is no record
            return None

    def _deliveries(self) -> Iterator[tuple[Entry, Delivery]]:
        for entry in self._book.entries():
            if delivery := entry.deliveries.get(self._route.name):
                yield entry, delivery

    def _voided(self, entry: Entry, delivery: Delivery) -> Entry:
        wrong = {key: replace(delivery.records[key], digest=None) for key in self._wrong[entry.row]}
        records = delivery.records | wrong
        entry.deliveries[self._route.name] = replace(
            delivery, records=records, stamp=None, basis=None
        )
        entry.stamp = None
        return entry

    def _example(self, id: str) -> None:
        if len(self.drift.examples) < _EXAMPLES and id not in self.drift.examples:
            self.drift.examples.append(id)


def _confirmed(sent: Sent) -> bool:
    return sent.digest is not None and sent.access_confirmed
