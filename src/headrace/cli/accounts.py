"""`status` and `explain`."""

from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path

from msgspec import structs, to_builtins

from headrace.cli.access import person_for
from headrace.cli.sync import held_advice, orphan_advice, summary
from headrace.cli.terminal import Terminal, counted, grouped_lines, when
from headrace.config.access import Reasoning
from headrace.config.inquiries import explained
from headrace.config.project import Project
from headrace.engine.accounts import JobStatus, Story
from headrace.model import ConfigError, Tokens
from headrace.model.errors import suggest

_RECORDS_SHOWN = 10


def status(args: Namespace, terminal: Terminal) -> bool:
    project = Project(args.config, args.state)
    jobs, orphans = project.ledger.status(args.runs), project.orphans()
    synced, folders, urls = {job.job for job in jobs}, project.folders(), project.addresses()
    jobs += [JobStatus(name) for name in project.configured if name not in synced]
    for job in jobs:
        folder, orphaned = folders.get(job.job), orphans.get(job.job, [])
        place = {"folder": str(folder) if folder else None, "url": urls.get(job.job)}
        terminal.data(to_builtins(job) | place | {"orphans": orphaned, "ok": job.ok})
        _show_job(job, place, orphaned, terminal)
    if not jobs:
        terminal.note("No jobs yet; try `headrace sync FOLDER`, or `headrace init`.")
    terminal.line(terminal.styled(f"State is in {project.state}", "dim"))
    return all(job.ok for job in jobs)


def explain(args: Namespace, terminal: Terminal) -> bool:
    project = Project(args.config, args.state)
    known = {*project.ledger.jobs(), *project.configured}
    if args.job is not None and args.job not in known:
        raise ConfigError(f"there is no job '{args.job}'; {suggest(args.job, known)}")
    stories = project.ledger.lookup(args.id, job=args.job)
    if not stories and "\0" not in args.id:
        for job, id in project.ids_of(Path(args.id)):
            stories += project.ledger.lookup(id, job=job) if args.job in (None, job) else []
    person = person_for(args.user, project, terminal) if args.user is not None else None
    for story in stories:
        told = explained(project, story, person)
        more: dict[str, object] = {"rules": told.rules}
        _show_story(story, terminal)
        for token, rule in told.rules.items():
            terminal.line(f"  {token} is {rule}")
        if person:
            more |= {"user": person.name, "allowed": told.allowed, "verdicts": told.verdicts}
            _show_verdicts(person.name, told.verdicts, terminal)
        terminal.data(structs.asdict(story) | more)
    if not stories:
        terminal.note(
            f"No job has a document '{args.id}'. It was never listed, or it has been deleted."
        )
    return bool(stories) and all(story.state in ("indexed", "skipped") for story in stories)


def _show_job(
    job: JobStatus, place: dict[str, str | None], orphans: list[str], terminal: Terminal
) -> None:
    counts = f"{counted(job.documents, 'document')}, {job.skipped:,} skipped, {job.failed:,} failed"
    terminal.line(
        terminal.styled(job.job, "bold"), f": {counts}" if job.outputs else ": never synced"
    )
    for kind, where in place.items():
        if where:
            terminal.line(f"  {kind}: {where}")
    if job.outputs:
        terminal.line(
            f"  outputs: {', '.join(job.outputs)}; last complete listing: {when(job.listed)}"
        )
    for line in (*grouped_lines("failed", job.failures), *grouped_lines("skipped", job.skips)):
        terminal.line(line)
    if job.held:
        terminal.line(f"  {held_advice(job.held)}")
    if orphans:
        terminal.line(f"  {orphan_advice(job.job, orphans, job.outputs)}")
    if job.unfinished:
        terminal.line("  a sync is running, or the last one was cut short")
    for run in job.runs:
        terminal.line(f"  {when(datetime.fromtimestamp(run.started, UTC))}  {summary(run)}")
        for problem in run.problems:
            terminal.line(f"    {problem}")


def _show_story(story: Story, terminal: Terminal) -> None:
    terminal.line(terminal.styled(story.id, "bold"), f" in job {story.job}: {story.state}")
    facts = {
        "reason": story.reason,
        "attempts": story.attempts,
        "next attempt": story.due and when(story.due),
        "version": story.version or "none that can be trusted",
        "access": "none from the source" if story.access is None else _readers(story.access),
        "container": story.container,
        "first seen": when(story.first_seen),
        "last changed": story.changes
        and f"{when(story.changed)} ({counted(story.changes, 'change')})",
        "last checked": when(story.checked),
    }
    for name, value in facts.items():
        if value:
            terminal.line(f"  {name:<13} {value}")
    for output in story.outputs:
        reason = f" ({output.reason})" if output.reason else ""
        terminal.line(f"  {' > '.join([*output.steps, output.output])}: {output.state}{reason}")
        for record in output.records[:_RECORDS_SHOWN]:
            terminal.line(f"    {record.key}  {_readers(record.access)}  {record.part}".rstrip())
        if len(output.records) > _RECORDS_SHOWN:
            terminal.line(f"    and {len(output.records) - _RECORDS_SHOWN:,} more")


def _show_verdicts(user: str, verdicts: list[Reasoning], terminal: Terminal) -> None:
    for verdict in verdicts:
        what = "it" if len(verdicts) == 1 else f"the records for {_readers(verdict.access)}"
        finds = "finds" if verdict.allowed else "does not find"
        terminal.line(
            "  ", terminal.styled(f"{user} {finds} {what}", "bold"), f": {verdict.reason}"
        )
    if not verdicts:
        terminal.line(f"  {user} does not find it: it has no records")


def _readers(access: Tokens) -> str:
    return ", ".join(access) or "closed"
