"""What the ledger can tell about a job or a document."""

from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from msgspec import Struct, convert

from headrace.engine.report import Group, Report, grouped
from headrace.ledger import Book, Delivery, Entry
from headrace.model import Tokens

_GROUPED = 10_000  # reasons come from this many documents of each outcome; the counts are exact


class JobStatus(Struct):
    job: str
    documents: int = 0
    skipped: int = 0
    failed: int = 0
    held: int = 0
    outputs: list[str] = []
    """All that the ledger knows for the job, configured or not."""
    listed: datetime | None = None
    """When the last complete listing began."""
    skips: list[Group] = []
    failures: list[Group] = []
    runs: list[Report] = []
    """Newest first."""
    unfinished: bool = False
    """A sync is running, or the last one was cut short."""

    @property
    def ok(self) -> bool:
        """Nothing is known to be out of step."""
        return not (self.failed or self.held or self.unfinished) and all(
            r.ok for r in self.runs[:1]
        )


class RecordState(Struct):
    key: str
    part: str
    digest: str | None
    """None while unconfirmed."""
    access: Tokens


class OutputStory(Struct):
    output: str
    state: str
    """`indexed`, `skipped`, `unconfirmed`, `to be sent again` or `to be deleted`."""
    reason: str | None
    steps: list[str]
    records: list[RecordState]


class Story(Struct):
    """One document."""

    job: str
    id: str
    state: str
    """`indexed`, `skipped`, `failed`, `pending` or `deleted`."""
    reason: str | None
    version: str | None
    access: Tokens | None
    """As the source gave it."""
    container: str | None
    first_seen: datetime | None
    changed: datetime | None
    checked: datetime | None
    changes: int
    interval: float | None
    """The mean time between changes, in seconds."""
    attempts: int
    due: datetime | None
    outputs: list[OutputStory]


class Counts(NamedTuple):
    documents: int
    skipped: int
    failed: int


class Setback(Struct):
    """A document that failed or was skipped."""

    id: str
    reason: str
    attempts: int
    due: datetime | None


class Setbacks(Struct):
    documents: list[Setback]
    next: int | None
    """Where to go on, if there may be more."""


def status_of(book: Book, runs: int) -> JobStatus:
    status = brief_status_of(book, runs, counts_of(book))
    status.skips, status.failures = groups_of(book, "skipped"), groups_of(book, "failed")
    return status


def brief_status_of(book: Book, runs: int, counts: Counts) -> JobStatus:
    """Without the groups, so that it reads no document."""
    return JobStatus(
        book.name,
        *counts,
        book.state.held,
        list(book.state.outputs),
        _moment(book.state.listed),
        runs=convert(book.runs(runs), list[Report]),
        unfinished=book.state.running,
    )


def counts_of(book: Book) -> Counts:
    return Counts(book.count() - book.count("gone"), book.count("skipped"), book.count("failed"))


def groups_of(book: Book, outcome: str) -> list[Group]:
    return grouped((e.reason or "", e.id) for e in islice(book.having(outcome), _GROUPED))


def setbacks_of(book: Book, outcome: str, reason: str | None, start: int, limit: int) -> Setbacks:
    """One page. It ends early rather than read all of a large ledger for a rare reason."""
    page: list[Setback] = []
    for read, entry in enumerate(book.having(outcome, start)):
        if len(page) == limit or read == _GROUPED:
            return Setbacks(page, entry.row)
        if reason in (None, entry.reason):
            page.append(Setback(entry.id, entry.reason or "", *_attempts(entry)))
    return Setbacks(page, None)


def story_of(book: Book, entry: Entry) -> Story:
    outputs = [_output_story(book, entry, name, sent) for name, sent in entry.deliveries.items()]
    settled = outputs and all(output.state in ("indexed", "skipped") for output in outputs)
    state = {"gone": "deleted", None: "indexed" if settled else "pending"}.get(
        entry.outcome, entry.outcome
    )
    # A complete listing checks every document without writing to any.
    listed = 0 if book.state.held else book.state.listed or 0
    return Story(
        book.name,
        entry.id,
        str(state),
        entry.reason if entry.outcome else None,
        entry.version,
        entry.access,
        entry.container,
        _moment(entry.first_seen),
        _moment(entry.changed),
        _moment(max(entry.checked, entry.changed, listed)),
        entry.changes,
        entry.interval,
        *_attempts(entry),
        outputs,
    )


def _output_story(book: Book, entry: Entry, name: str, delivery: Delivery) -> OutputStory:
    records = [RecordState(key, s.part, s.digest, s.access) for key, s in delivery.records.items()]
    output = book.state.outputs[name]
    if entry.gone:
        state = "to be deleted"
    elif delivery.skipped:
        state = "skipped"
    elif any(record.digest is None for record in records) or not delivery.epoch:
        state = "unconfirmed"
    else:
        state = "indexed" if delivery.epoch == output.epoch else "to be sent again"
    reason = delivery.skipped or (delivery.omitted and f"members left out: {delivery.omitted}")
    return OutputStory(name, state, reason, output.steps, records)


def _attempts(entry: Entry) -> tuple[int, datetime | None]:
    """How many have failed, and when the next is due."""
    return (entry.failure.attempts, _moment(entry.failure.due)) if entry.failure else (0, None)


def _moment(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(min(seconds, 2e11), UTC) if seconds else None
