"""Routes that show jobs and steer them."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, TypeAlias

from litestar import get, post
from litestar.params import FromQuery, QueryParameter
from msgspec import Struct, convert

from headrace import __version__
from headrace.engine.accounts import JobStatus
from headrace.engine.report import Report
from headrace.engine.verify import Drift
from headrace.server.http.call import Call, JobName
from headrace.server.http.pipeline import Node, tree_of
from headrace.server.views import JobView, State

RunCount: TypeAlias = Annotated[int, QueryParameter(ge=0, le=100, description="The latest runs.")]


class Progress(Struct):
    done: int
    found: int
    started: datetime


class Run(Struct):
    """A report in brief."""

    started: float
    seconds: float
    ok: bool
    fetched: int
    added: int
    updated: int
    unchanged: int
    deleted: int
    skipped: int
    failed: int
    held: int
    problems: list[str]


class Job(Struct, kw_only=True):
    job: str
    state: State
    paused: bool
    ok: bool
    """Nothing is known to be out of step."""
    schedule: str | None
    watch: bool
    push: bool
    next_run: datetime | None
    progress: Progress | None
    problem: str | None
    """Why it cannot run."""
    documents: int
    skipped: int
    failed: int
    held: int
    listed: datetime | None
    """When the last complete listing began."""
    unfinished: bool
    """The last sync was cut short."""
    drifts: list[Drift] | None
    """What the last verification found."""
    runs: list[Run]
    """Newest first."""


class Overview(Struct):
    version: str
    problem: str | None
    """Why the edited configuration was refused."""
    jobs: list[Job]


@get("/jobs", sync_to_thread=True)
def jobs(request: Call, runs: RunCount = 1) -> Overview:
    """Every job, with its progress. It is cheap enough to poll."""
    return Overview(__version__, request.supervisor.problem, all_jobs(request, runs))


@get("/jobs/{job:str}", sync_to_thread=True)
def one_job(request: Call, job: JobName, runs: RunCount = 1) -> Job:
    """One job."""
    return job_of(request, job, runs)


@get("/jobs/{job:str}/runs", sync_to_thread=True)
def runs(request: Call, job: JobName, limit: RunCount = 20) -> list[Report]:
    """The whole reports of the latest runs, newest first."""
    with request.book(job) as book:
        return convert(book.runs(limit), list[Report])


@get("/jobs/{job:str}/pipeline", sync_to_thread=True)
def pipeline(request: Call, job: JobName) -> Node:
    """The job as a tree, from its source to its outputs."""
    request.supervisor.job(job)
    project = request.supervisor.project
    return tree_of(project.job(job), project.folders().get(job) or project.addresses().get(job))


@post("/jobs/{job:str}/run", status_code=202, sync_to_thread=True)
def run(request: Call, job: JobName, full: FromQuery[bool] = False) -> Job:
    """Sync as soon as the job has its turn."""
    request.supervisor.run(job, full=full)
    return job_of(request, job)


@post("/jobs/{job:str}/retry", status_code=202, sync_to_thread=True)
def retry(request: Call, job: JobName) -> Job:
    """Try every failed document again, even those not yet due or given up: a full sync."""
    request.supervisor.run(job, full=True)
    return job_of(request, job)


@post("/jobs/{job:str}/pause", status_code=202, sync_to_thread=True)
def pause(request: Call, job: JobName) -> Job:
    """Stop the job, and start it no more by itself, even after a restart."""
    request.supervisor.pause(job)
    return job_of(request, job)


@post("/jobs/{job:str}/resume", status_code=202, sync_to_thread=True)
def resume(request: Call, job: JobName) -> Job:
    """End a pause."""
    request.supervisor.resume(job)
    return job_of(request, job)


@post("/jobs/{job:str}/cancel", status_code=202, sync_to_thread=True)
def cancel(request: Call, job: JobName) -> Job:
    """Stop the present run. The next one completes its work."""
    request.supervisor.cancel(job)
    return job_of(request, job)


@post("/jobs/{job:str}/verify", status_code=200)
async def verify(request: Call, job: JobName, repair: FromQuery[bool] = False) -> list[Drift]:
    """Read the outputs back and compare them with the ledger. The answer waits for the result."""
    return await asyncio.shield(asyncio.wrap_future(request.supervisor.verify(job, repair=repair)))


def all_jobs(call: Call, runs: int) -> list[Job]:
    return _shown(call, call.supervisor.jobs(), runs)


def job_of(call: Call, name: str, runs: int = 1) -> Job:
    return _shown(call, [call.supervisor.job(name)], runs)[0]


def _shown(call: Call, views: list[JobView], runs: int) -> list[Job]:
    with call.ledger() as file:
        books, census = {book.name: book for book in file.books()}, call.services.census
        return [
            _job(view, census.status(books.get(view.name) or file.book(view.name), runs or 1), runs)
            for view in views
        ]


def _job(view: JobView, status: JobStatus, runs: int) -> Job:
    progress = None
    if now := view.progress:
        progress = Progress(now.done, now.found, datetime.fromtimestamp(now.started, UTC))
        status.unfinished = False  # it is running, and so was not cut short
    findings: list[Report | Drift | None] = [view.report, *(view.drifts or ())]
    return Job(
        job=view.name,
        state=view.state,
        paused=view.paused,
        ok=status.ok and not view.problem and all(each.ok for each in findings if each),
        schedule=view.schedule,
        watch=view.watch,
        push=view.push,
        next_run=view.next_run,
        progress=progress,
        problem=view.problem,
        documents=status.documents,
        skipped=status.skipped,
        failed=status.failed,
        held=status.held,
        listed=status.listed,
        unfinished=status.unfinished,
        drifts=view.drifts,
        runs=convert(status.runs[:runs], list[Run], from_attributes=True),
    )


ROUTES = [jobs, one_job, runs, pipeline, run, retry, pause, resume, cancel, verify]
