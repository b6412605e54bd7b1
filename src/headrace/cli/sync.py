"""`sync` and `replay`."""

import os
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from headrace.cli.progress import Watcher
from headrace.cli.terminal import Terminal, counted, grouped_lines, typable
from headrace.config.addresses import is_address, typed_address
from headrace.config.project import Project
from headrace.config.where import conditions
from headrace.engine.report import Report
from headrace.model import ConfigError, Unavailable
from headrace.model.errors import describe

_COUNTS = ("added", "updated", "deleted", "unchanged", "skipped", "failed", "held")


def sync(args: Namespace, terminal: Terminal) -> bool:
    project = Project(args.config, args.state)
    if not (jobs := project.jobs(args.targets)):
        other = f"add a job to {project.file.path}" if project.file else "`headrace init`"
        raise ConfigError(f"nothing to sync; try `headrace sync FOLDER`, or {other}")
    if args.watch:
        from headrace.cli.watching import watch_jobs

        return watch_jobs(jobs, project, args, terminal)
    in_step, remembered = True, project.addresses()
    for job in jobs:
        job.workers = args.workers or job.workers
        run = partial(
            job.sync,
            project.state,
            dry_run=args.dry_run,
            full=args.full,
            confirm_deletes=args.confirm_deletes,
        )
        in_step &= watch(job.name, run, terminal)
        if isinstance(job.folder, Path):
            if advice := _folder_advice(job.name, job.folder, args.targets):
                terminal.note(f"  {advice}")
        elif job.folder and job.name not in remembered:
            _forget_if_fruitless(project, job.name)
    if any(is_address(each) and typed_address(each)[1] for each in args.targets):
        terminal.note("  the password is not remembered, so later syncs need it again")
    if project.file and not args.targets:  # a renamed job leaves its old records searchable
        known = project.ledger.jobs()
        for name, outputs in project.orphans(jobs).items():
            terminal.note(f"{name}: {orphan_advice(name, outputs, known[name])}")
    return in_step


def replay(args: Namespace, terminal: Terminal) -> bool:
    project, in_step = Project(args.config, args.state), True
    for job in project.storers(args.collection):
        run = partial(
            job.replay,
            args.collection,
            project.state,
            where=conditions(args.where),
            from_step=args.from_step,
        )
        in_step &= watch(job.name, run, terminal)
    return in_step


def summary(report: Report) -> str:
    counts = [f"{number:,} {name}" for name in _COUNTS if (number := getattr(report, name))]
    nothing = "nothing done" if report.problems else "no documents"
    return f"{', '.join(counts) or nothing} in {report.seconds:.2f} s"


def _forget_if_fruitless(project: Project, job: str) -> None:
    """Or a mistyped URL would fail again in every later sync."""
    if any(s.job == job and not (s.ok or s.documents) for s in project.ledger.status(1)):
        project.forget(job)


def _folder_advice(job: str, folder: Path, targets: list[str]) -> str | None:
    if not os.path.exists(folder):
        return f"if it is gone for good, run `headrace forget {typable(job)} --purge`"
    if job in targets and os.path.isdir(job) and not folder.samefile(job):
        return f"that is the job of {folder}; for the folder here, write {typable(f'./{job}')}"
    return None


def watch(job: str, run: Callable[..., Report], terminal: Terminal) -> bool:
    try:
        with closing(Watcher(job, terminal)) as watcher:
            report = run(observer=watcher)
    except (Unavailable, OSError) as error:  # the other jobs may still be able to run
        if isinstance(error, BrokenPipeError):
            raise
        report = Report(job, problems=[describe(error)], started=time.time())
    show(report, terminal)
    return report.ok


def show(report: Report, terminal: Terminal, when: str = "") -> None:
    terminal.data(report.to_dict())
    if not terminal.json:
        terminal.note(f"{when}{report.job}{' (dry run)' * report.dry_run}: {summary(report)}")
        for line in (
            *grouped_lines("skipped", report.skips),
            *grouped_lines("members left out", report.omissions),
            *grouped_lines("failed", report.failures),
        ):
            terminal.note(line)
    for line in (*report.problems, *report.notes):
        terminal.note(f"  {line}")
    if report.held:
        moves = " (a real run lets moved documents through)" * report.dry_run
        terminal.note(f"  {held_advice(report.held)}{moves}")


def orphan_advice(job: str, orphans: list[str], outputs: list[str]) -> str:
    which = typable(job) if orphans == outputs else f"{typable(orphans[0])} --job {typable(job)}"
    return (
        f"orphans: no configured job keeps its records in {', '.join(orphans)} in step; "
        f"`headrace forget {which} --purge` deletes them "
        "(leave out --purge if an output was only renamed)"
    )


def held_advice(held: int) -> str:
    return (
        f"{counted(held, 'deletion')} held, since the source lost so much at once; "
        "if that is right, sync with --confirm-deletes"
    )
