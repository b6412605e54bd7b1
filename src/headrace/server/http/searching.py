"""Routes that act for a user: a search, and the tokens with which to filter another engine's."""

from typing import Annotated, Any, Literal, TypeAlias

from litestar import get
from litestar.params import FromQuery, QueryParameter
from msgspec import UNSET, Struct, UnsetType

from headrace.config import search as library
from headrace.config.access import tokens_of, warnings
from headrace.config.inquiries import filtering_output, person_in
from headrace.config.project import Project
from headrace.config.where import conditions
from headrace.model import Person
from headrace.server.http.call import Call, PageSize

User: TypeAlias = Annotated[
    str | None, QueryParameter(min_length=1, max_length=1000, description="On whose behalf.")
]
_STRANGER = Person("")


class Hit(Struct):
    job: str
    id: str
    part: str
    url: str
    title: str
    score: float
    snippet: str
    highlights: list[tuple[int, int]]
    """Each is a start and an end in the snippet, in code points."""
    fields: dict[str, Any]
    text: str | UnsetType = UNSET


class Found(Struct):
    hits: list[Hit]
    suggestion: str | None
    """The query spelled better."""
    warnings: list[str]
    """Why the user may be finding less than they should."""


class Access(Struct):
    user: str | None
    tokens: list[str]
    filter: Any
    """The output's own clause for these tokens."""
    warnings: list[str]


@get("/search", admits=["search"], sync_to_thread=True)
def search(
    request: Call,
    q: Annotated[str, QueryParameter(max_length=10_000, description="The query.")],
    user: User = None,
    job: FromQuery[str | None] = None,
    where: Annotated[list[str] | None, QueryParameter(description="FIELD=VALUE")] = None,
    limit: PageSize = 10,
    parts: Annotated[int, QueryParameter(ge=1, le=20, description="Hits for each document.")] = 1,
    mode: FromQuery[Literal["text", "vector", "hybrid"] | None] = None,
    text: Annotated[bool, QueryParameter(description="Add each hit's whole text.")] = False,
) -> Found:
    """Search the embedded index. Without a user, only the admin finds more than what is public."""
    project = request.supervisor.project
    person = _person(user, project)
    hits = library.search(
        q,
        state=project.state,
        limit=limit,
        job=job,
        where=conditions(where or []),
        user=None if user is None and request.bearer == "admin" else person,
        mode=mode,
        per_document=parts,
    )
    keys = [key for key in Hit.__struct_fields__ if text or key != "text"]
    shown = [Hit(*(getattr(hit, key) for key in keys)) for hit in hits]
    return Found(shown, hits.suggestion, warnings(person))


@get("/access", admits=["search"], sync_to_thread=True)
def access(request: Call, user: User = None, output: FromQuery[str | None] = None) -> Access:
    """A user may find the records whose `access` holds any of these tokens."""
    project = request.supervisor.project
    person = _person(user, project)
    tokens = list(tokens_of(person, project.state))
    clause = None if output is None else filtering_output(project, output).access_filter(tokens)
    return Access(user, tokens, clause, warnings(person))


def _person(user: str | None, project: Project) -> Person:
    return _STRANGER if user is None else person_in(project, user)


ROUTES = [search, access]
