"""`sync --watch`: a thread for each job, until Ctrl-C or SIGTERM."""

import threading
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from queue import SimpleQueue

from headrace.cli.progress import Watcher
from headrace.cli.sync import show
from headrace.cli.terminal import Terminal
from headrace.config.job import Job
from headrace.config.project import Project
from headrace.config.rounds import Around
from headrace.config.watching import watch
from headrace.engine.report import Report
from headrace.engine.session import is_news
from headrace.model import ConfigError

_PARTING_SECONDS = 5  # a call that hangs is abandoned, which is as safe as a crash


def watch_jobs(jobs: Sequence[Job], project: Project, args: Namespace, terminal: Terminal) -> bool:
    """Whether each job's last run left it in step."""
    if args.dry_run:
        raise ConfigError("--watch keeps the outputs in step, so it cannot go with --dry-run")
    stop, printing = threading.Event(), threading.Lock()
    errors: SimpleQueue[Exception] = SimpleQueue()
    last: dict[str, Report] = {}

    def tell(report: Report) -> None:
        before = last.get(report.job)
        last[report.job] = report
        new_notes = not before or set(report.notes) - set(before.notes)
        if new_notes or is_news(report) or not (before and before.ok):
            with printing:
                show(report, terminal, time.strftime("%H:%M:%S "))
                terminal.out.flush()

    def keep(job: Job) -> None:
        job.workers = args.workers or job.workers
        with_bar: Around = lambda: closing(Watcher(job.name, terminal))  # noqa: E731
        try:
            watch(
                job,
                project.state,
                stop=stop,
                on_report=tell,
                around=with_bar if len(jobs) == 1 else nullcontext,
                full=args.full,
                confirm_deletes=args.confirm_deletes,
            )
        except Exception as error:
            errors.put(error)

    threads = [threading.Thread(target=keep, args=[job], daemon=True) for job in jobs]
    terminal.note(f"Watching {', '.join(job.name for job in jobs)}. Press Ctrl-C to stop.")
    try:
        with suppress(KeyboardInterrupt):
            for thread in threads:
                thread.start()
            raise errors.get()
    finally:
        stop.set()
        deadline = time.monotonic() + _PARTING_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0, deadline - time.monotonic()))
    terminal.note("Stopped. The next sync goes on from here.")
    names = {job.name for job in jobs}
    statuses = [status for status in project.ledger.status(1) if status.job in names]
    return len(last) == len(jobs) and all(status.ok for status in statuses)
