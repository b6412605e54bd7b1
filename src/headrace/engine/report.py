"""What a sync did."""

import time
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from msgspec import Struct, to_builtins

from headrace.model import Notice
from headrace.model.errors import redact
from headrace.model.text import storable

_EXAMPLES = 5
_REASONS = 100
_PROGRESS_SECONDS = 0.1


class Outcome(IntEnum):
    """When several things happen to a document in one run, the highest counts."""

    UNSEEN = 0
    PENDING = 1
    UNCHANGED = 2
    SKIPPED = 3
    UPDATED = 4
    ADDED = 5
    DELETED = 6
    FAILED = 7


class Group(Struct):
    """Documents that were skipped, or failed, for one reason."""

    reason: str
    count: int = 0
    ids: list[str] = []
    """The first few."""


def grouped(reasons_and_ids: Iterable[tuple[str, str]]) -> list[Group]:
    groups: dict[str, Group] = {}
    for reason, id in reasons_and_ids:
        join_group(groups, reason, id)
    return _largest_first(groups)


def join_group(groups: dict[str, Group], reason: str, id: str) -> None:
    if len(groups) >= _REASONS and reason not in groups:
        reason = "other reasons"
    group = groups.setdefault(reason, Group(reason))
    group.count += 1
    if len(group.ids) < _EXAMPLES:
        group.ids.append(id)


def _largest_first(groups: dict[str, Group]) -> list[Group]:
    return sorted(groups.values(), key=lambda group: -group.count)


class Report(Struct):
    """The counts are of source documents. For a dry run they say what would happen."""

    job: str
    fetched: int = 0
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    skipped: int = 0
    failed: int = 0
    held: int = 0
    steps: dict[str, dict[str, int]] = {}
    skips: list[Group] = []
    failures: list[Group] = []
    omissions: list[Group] = []
    """Documents that were indexed without some of their members, such as attachments."""
    problems: list[str] = []
    """What else keeps the job out of step: an incomplete listing, an output that is down."""
    notes: list[str] = []
    dry_run: bool = False
    started: float = 0
    seconds: float = 0

    @property
    def ok(self) -> bool:
        """Every output now equals a clean rebuild."""
        return not (self.failed or self.held or self.problems)

    def to_dict(self) -> dict[str, Any]:
        return dict(to_builtins(self), ok=self.ok)


class Observer:
    """Hears of a sync as it runs."""

    def progress(self, done: int, found: int) -> None:
        """How many documents are settled, of those found so far."""

    def planned(self, action: str, id: str) -> None:
        """In a dry run: a document that would be fetched, skipped, deleted or given new access."""


class Tally:
    """Keeps a byte for each row of the ledger, so an unchanged document causes no write."""

    def __init__(self, report: Report, rows: int, observer: Observer) -> None:
        self.report, self.observer = report, observer
        self.marks = bytearray(rows)
        self._earlier = bytearray()
        self._groups: dict[Outcome, dict[str, Group]] = defaultdict(dict)
        self._omissions: dict[str, Group] = {}
        self._shown = time.monotonic()

    def begin_listing(self) -> None:
        """What an earlier listing or feed in this run met must be met again, or be swept."""
        self._earlier = self._merged()
        self.marks[:] = bytes(len(self.marks))

    def new_row(self) -> int:
        self.marks.append(Outcome.PENDING)
        return len(self.marks) - 1

    def mark(self, row: int, outcome: Outcome, id: str = "", reason: str | None = None) -> None:
        if outcome <= self.marks[row]:
            return
        self.marks[row] = outcome
        if reason and outcome not in self._earlier[row : row + 1]:
            join_group(self._groups[outcome], reason, id)

    def omit(self, id: str, reason: str) -> None:
        join_group(self._omissions, reason, id)

    def problem(self, message: str) -> None:
        problems = self.report.problems
        if message not in problems and len(problems) < _REASONS:
            problems.append(message)

    def notice(self, notice: Notice) -> None:
        message = redact(storable(notice.message))
        if notice.problem:
            self.problem(message)
        elif len(self.report.notes) < _REASONS:
            self.report.notes.append(message)

    def count_steps(self, counts: dict[str, list[int]]) -> None:
        for name, (ran, cached) in counts.items():
            total = self.report.steps.setdefault(name, {"ran": 0, "cached": 0})
            total["ran"] += ran
            total["cached"] += cached

    def show_progress(self) -> None:
        if time.monotonic() - self._shown > _PROGRESS_SECONDS:
            found = len(self.marks) - self.marks.count(Outcome.UNSEEN)
            self.observer.progress(found - self.marks.count(Outcome.PENDING), found)
            self._shown = time.monotonic()

    def total(self) -> Report:
        report, marks = self.report, self._merged()
        for outcome in Outcome:
            if outcome > Outcome.PENDING:
                setattr(report, outcome.name.lower(), marks.count(outcome))
        report.skips = _largest_first(self._groups[Outcome.SKIPPED])
        report.failures = _largest_first(self._groups[Outcome.FAILED])
        report.omissions = _largest_first(self._omissions)
        report.seconds = round(time.time() - report.started, 3)
        return report

    def _merged(self) -> bytearray:
        if self._earlier.count(Outcome.UNSEEN) == len(self._earlier):
            return self.marks.copy()
        return bytearray(map(max, self.marks, self._earlier.ljust(len(self.marks), b"\0")))
