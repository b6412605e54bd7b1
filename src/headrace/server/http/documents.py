"""Routes about documents: what failed, what waits to be deleted, and one document's story."""

from typing import Annotated, Literal

from litestar import get, post
from litestar.params import FromQuery, JSONBody, QueryParameter
from msgspec import Meta, Struct

from headrace.config.inquiries import Explanation, explained, person_in
from headrace.engine.accounts import Setbacks, groups_of, setbacks_of
from headrace.engine.report import Group
from headrace.server.http.call import Call, JobName, PageSize
from headrace.server.http.errors import refusal
from headrace.server.http.jobs import Job, job_of
from headrace.server.http.searching import User


class Failures(Struct):
    failed: int
    skipped: int
    failures: list[Group]
    skips: list[Group]


class Held(Struct):
    count: int
    review: str | None
    """Names this very set of documents."""
    ids: list[str]
    next: str | None


class Confirmation(Struct, forbid_unknown_fields=True):
    review: Annotated[str, Meta(min_length=1)]


@get("/jobs/{job:str}/failures", sync_to_thread=True)
def failures(request: Call, job: JobName) -> Failures:
    """Failed and skipped documents by cause. The groups cover the first 10,000 of each."""
    with request.book(job) as book:
        status = request.services.census.status(book, 0)
        groups = groups_of(book, "failed"), groups_of(book, "skipped")
        return Failures(status.failed, status.skipped, *groups)


@get("/jobs/{job:str}/documents", sync_to_thread=True)
def documents(
    request: Call,
    job: JobName,
    outcome: Annotated[Literal["failed", "skipped"], QueryParameter(name="state")] = "failed",
    reason: FromQuery[str | None] = None,
    after: Annotated[int, QueryParameter(ge=0, le=1 << 40)] = 0,
    limit: PageSize = 50,
) -> Setbacks:
    """Failed or skipped documents. Give `next` as `after`, until it is null."""
    with request.book(job) as book:
        return setbacks_of(book, outcome, reason, after, limit)


@get("/jobs/{job:str}/held", sync_to_thread=True)
def held(
    request: Call, job: JobName, after: FromQuery[str | None] = None, limit: PageSize = 50
) -> Held:
    """The documents whose deletion is held, in order. Give `next` as `after`, until it is null."""
    with request.book(job) as book:
        ids = book.held.page(after, limit + 1)
        following = ids[limit - 1] if len(ids) > limit else None
        return Held(book.state.held, book.state.review, ids[:limit], following)


@post("/jobs/{job:str}/held/confirm", status_code=202, sync_to_thread=True)
def confirm(request: Call, job: JobName, data: JSONBody[Confirmation]) -> Job:
    """Run a sync that may delete the documents of a review, if they are still gone, and no more."""
    with request.book(job) as book:
        if not book.state.held:
            raise refusal(409, f"job '{job}' holds no deletions")
        if data.review != book.state.review:
            raise refusal(409, "the held deletions have changed since that review; look again")
    request.supervisor.run(job, confirm_deletes=data.review)
    return job_of(request, job)


@get("/explain", sync_to_thread=True)
def explain(
    request: Call, id: FromQuery[str], job: FromQuery[str | None] = None, user: User = None
) -> list[Explanation]:
    """All that is on record of a document, for each job that has it."""
    project = request.supervisor.project
    if job is not None:
        request.supervisor.job(job)
    person = None if user is None else person_in(project, user)
    return [explained(project, story, person) for story in project.ledger.lookup(id, job=job)]


ROUTES = [failures, documents, held, confirm, explain]
