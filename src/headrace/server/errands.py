"""What a job's process does."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct

from headrace.config.job import Job
from headrace.config.project import Project
from headrace.engine.report import Observer, Report
from headrace.ledger import locked
from headrace.model.errors import describe
from headrace.server.child import Tell
from headrace.server.views import Progress


class Order(Struct, frozen=True):
    action: Literal["sync", "verify"] = "sync"
    full: bool = False
    confirm_deletes: bool | str = False
    repair: bool = False


class Failure(Struct):
    """The process could not carry out its order, or cannot go on."""

    reason: str


def carry_out(tell: Tell, project: Project, name: str, order: Order, follow: bool) -> None:
    """With `follow`, a sync goes on to watch or to recheck, and tells of every further run."""
    try:
        job = project.job(name)
        with locked(project.state, f"job '{name}'", wait=True):
            pass  # a run from the command line has had its turn
        if order.action == "verify":
            with progress_to(tell):
                drifts = job.verify(project.state, repair=order.repair)
            tell(drifts)
        else:
            _sync(tell, job, project, order, follow)
    except (Exception, SystemExit) as error:
        tell(Failure(describe(error)))


def _sync(tell: Tell, job: Job, project: Project, order: Order, follow: bool) -> None:
    if not follow:
        with progress_to(tell) as observer:
            report = job.sync(
                project.state,
                full=order.full,
                confirm_deletes=order.confirm_deletes,
                observer=observer,
            )
        tell(report)
    elif job.continuous:
        job.recheck(project.state, on_report=tell, around=lambda: progress_to(tell))
    else:
        job.watch(
            project.state,
            on_report=tell,
            around=lambda: progress_to(tell),
            full=order.full,
            confirm_deletes=order.confirm_deletes,
        )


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
