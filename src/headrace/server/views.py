"""What the supervisor shows of a job."""

from datetime import datetime
from typing import Literal, TypeAlias

from msgspec import Struct

from headrace.engine.report import Report
from headrace.engine.verify import Drift

State: TypeAlias = Literal["idle", "queued", "running", "verifying", "watching", "paused", "broken"]
OUTCOMES = ("added", "updated", "deleted", "unchanged", "skipped", "failed")


class Progress(Struct, frozen=True):
    done: int
    found: int
    started: float


class Counters(Struct, frozen=True):
    """Of the runs that this server has made since it started."""

    runs: int = 0
    failed_runs: int = 0
    seconds: float = 0
    documents: dict[str, int] = {}
    """By outcome."""
    last_success: float | None = None

    def plus(self, report: Report) -> "Counters":
        return Counters(
            self.runs + 1,
            self.failed_runs + (not report.ok),
            self.seconds + report.seconds,
            {name: self.documents.get(name, 0) + getattr(report, name) for name in OUTCOMES},
            report.started + report.seconds if report.ok else self.last_success,
        )


class JobView(Struct, frozen=True):
    name: str
    state: State
    paused: bool
    schedule: str | None
    watch: bool
    push: bool
    next_run: datetime | None
    progress: Progress | None
    report: Report | None
    """The last run's, whoever made it."""
    drifts: list[Drift] | None
    """What the last verification found."""
    problem: str | None
    """Why the job cannot be built."""
    failed: int
    held: int
    counters: Counters
