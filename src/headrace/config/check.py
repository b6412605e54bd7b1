"""Trying a job's connections, without changing anything."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec import Struct

from headrace.config.directory import SYSTEM, Directory
from headrace.engine.job import Definition
from headrace.model import Context, Notice, Output, Source, Step, Unavailable, Unlisted
from headrace.model.errors import describe, suggest


class Finding(Struct):
    job: str
    subject: str
    problem: str | None = None


def check(job: Definition, state: Path) -> Iterator[Finding]:
    context = Context(job.name, state, dry_run=True)
    trials = [("source", partial(_try_source, job.source, context))]
    for step in job.steps:
        if step.offers("open"):
            trials.append((f"step {step.name}", partial(_try_step, step, context)))
    for branch in job.branches:
        trials.append((f"output {branch.name}", partial(_try_output, branch.output, context)))
    for subject, trial in trials:
        yield _finding(job.name, subject, trial)


def check_authorities(
    directory: Directory, jobs: Sequence[Definition], state: Path
) -> Iterator[Finding]:
    """These belong to no job. One that a source names in vain is that job's finding."""
    lookups = {name: directory.lookup(name) for name in sorted(directory.configured)}
    for name, lookup in lookups.items():
        with closing(lookup):
            trial = partial(lookup.open, Context("", state, dry_run=True))
            yield _finding("", f"authority {name}", trial)
    for job in jobs:
        if lookups and (name := job.source.authority) not in ("", SYSTEM, *lookups):
            problem = f"there is no [authorities.{name}]; {suggest(name, lookups)}"
            yield Finding(job.name, f"authority {name}", problem)


def _finding(job: str, subject: str, trial: Callable[[], None]) -> Finding:
    try:
        trial()
    except Exception as error:
        return Finding(job, subject, describe(error))
    return Finding(job, subject)


def _try_source(source: Source, context: Context) -> None:
    source.open(context)
    with closing(source):
        first = next(iter(source.scan(None)), None)
        if isinstance(first, Notice) and first.problem:
            raise Unavailable(first.message)
        if isinstance(first, Unlisted):
            raise Unavailable(f"could not list {first.prefix or 'it'}: {first.reason}")


def _try_step(step: Step, context: Context) -> None:
    step.open(context)
    step.close()


def _try_output(output: Output, context: Context) -> None:
    output.open(context)
    with closing(output):
        if output.offers("identity"):
            output.identity()
