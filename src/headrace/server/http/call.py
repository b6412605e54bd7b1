"""A request, with all that a route may need, and the checks that come before any route."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from litestar import Request
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.params import PathParameter, QueryParameter

from headrace.bulk.token import ROLES
from headrace.ledger import Book, LedgerFile
from headrace.model.errors import suggest
from headrace.server.http.census import Census
from headrace.server.http.errors import refusal
from headrace.server.http.logins import Bearer, Logins
from headrace.server.supervisor import Supervisor

JobName: TypeAlias = Annotated[str, PathParameter(description="The job's name.")]
PageSize: TypeAlias = Annotated[int, QueryParameter(ge=1, le=1000)]


class Services(NamedTuple):
    supervisor: Supervisor
    logins: Logins
    census: Census
    pushes: asyncio.Semaphore


class Call(Request[Any, Any, Any]):
    @property
    def services(self) -> Services:
        services: Services = self.app.state["services"]
        return services

    @property
    def supervisor(self) -> Supervisor:
        return self.services.supervisor

    @property
    def token(self) -> str:
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        return token.strip() if scheme.lower() == "bearer" else ""

    @property
    def bearer(self) -> Bearer | None:
        return self.services.logins.bearer(self.token)

    @contextmanager
    def ledger(self) -> Iterator[LedgerFile]:
        with closing(LedgerFile(self.supervisor.project.state, create=False)) as file:
            yield file

    @contextmanager
    def book(self, job: str) -> Iterator[Book]:
        """At one moment, whatever a sync writes meanwhile."""
        self.supervisor.job(job)
        with self.ledger() as file, file.book(job).snapshot():
            yield file.book(job)


async def admit(connection: ASGIConnection[Any, Any, Any, Any], route: BaseRouteHandler) -> None:
    """A route is the admin's alone, unless it says whom it `admits` too, or that it is `open`."""
    if route.opt.get("open"):
        return
    call, admitted = Call(connection.scope), ["admin", *route.opt.get("admits", ())]
    if (bearer := call.bearer) is None:
        message = "the token is wrong or has run out" if call.token else "this needs a token"
        advice = "send the server's as `Authorization: Bearer TOKEN`"
        raise refusal(401, f"{message}; {advice}", **{"WWW-Authenticate": "Bearer"})
    if bearer not in admitted:
        roles = " or the ".join(role for role in ROLES if role in admitted)
        raise refusal(403, f"this token may not do that; use the {roles} token")
    _check_query(call, _parameters(route))
    call.scope["path_params"] = {name: unquote(text) for name, text in call.path_params.items()}


def _check_query(call: Call, known: dict[str, bool]) -> None:
    """A misspelt or doubled `user` must not search as somebody else."""
    for name, values in call.query_params.dict().items():
        if name not in known:
            raise refusal(400, f"there is no parameter {name!r}; {suggest(name, known)}")
        if len(values) > 1 and not known[name]:
            raise refusal(400, f"give {name!r} only once")


@cache
def _parameters(route: BaseRouteHandler) -> dict[str, bool]:
    """By name, whether it may be repeated."""
    return {
        field.kwarg_definition.name or name: field.is_non_string_sequence
        or any(t.is_non_string_sequence for t in field.inner_types)
        for name, field in route.parsed_fn_signature.parameters.items()
        if isinstance(field.kwarg_definition, QueryParameter)
    }
