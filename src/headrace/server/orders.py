"""What a job's process does."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from headrace.config.heap import give_back_memory
from headrace.config.job import Job
from headrace.config.project import Project
from headrace.engine.report import Observer, Report
from headrace.engine.verify import Drift
from headrace.ledger import Busy
from headrace.model.errors import describe
from headrace.server.child import Tell
from headrace.server.views import Progress

_LOCK_SECONDS = 0.25


class Order(Struct, frozen=True):
    action: Literal["sync", "verify"] = "sync"
    full: bool = False
    confirm_deletes: bool | str = False
    repair: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """Of a sync."""
        return {"full": self.full, "confirm_deletes": self.confirm_deletes}


class Failure(Struct):
    """The process could not carry out its order, or cannot go on."""

    reason: str


def carry_out(tell: Tell, project: Project, name: str, order: Order, follow: bool) -> None:
    """With `follow`, a sync goes on to watch or to recheck, and tells of every further run."""
    try:
        job, around = project.job(name), partial(progress_to, tell)
        on_report = partial(report_to, tell)
        if follow and job.continuous:
            job.recheck(project.state, on_report=on_report, around=around)
        elif follow:
            job.watch(project.state, on_report=on_report, around=around, **order.options)
        else:
            with around() as observer:
                result = _once(job, project.state, order, observer)
            tell(result)
    except (Exception, SystemExit) as error:
        tell(Failure(describe(error)))


def _once(job: Job, state: Path, order: Order, observer: Observer) -> Report | list[Drift]:
    while True:
        with suppress(Busy):  # the command line has the job
            if order.action == "verify":
                return job.verify(state, repair=order.repair)
            return job.sync(state, observer=observer, **order.options)
        time.sleep(_LOCK_SECONDS)


def report_to(tell: Tell, report: Report) -> None:
    tell(report)
    give_back_memory()


def failed_run(job: str, reason: str, started: float) -> Report:
    return Report(job, problems=[reason], started=started, seconds=round(time.time() - started, 3))


@contextmanager
def progress_to(tell: Tell) -> Iterator[Observer]:
    """Tells how a run gets on, and None at its end."""
    started = time.time()

    class Teller(Observer):
        def progress(self, done: int, found: int) -> None:
            tell(Progress(done, found, started))

    tell(Progress(0, 0, started))
    try:
        yield Teller()
    finally:
        tell(None)
