"""All the routes as one application."""

import asyncio
from functools import cache
from typing import Any

from litestar import Litestar, Router, get
from litestar.datastructures import State
from litestar.types import ControllerRouterHandler

from headrace.bulk.token import ROLES
from headrace.server.http import documents, jobs, monitoring, pages, pushing, searching
from headrace.server.http.call import Call, Services, admit
from headrace.server.http.census import Census
from headrace.server.http.description import described
from headrace.server.http.errors import answer
from headrace.server.http.logins import Logins
from headrace.server.supervisor import Supervisor

_LARGEST_BODY = 64 << 10
_API: list[ControllerRouterHandler] = [
    *jobs.ROUTES,
    *documents.ROUTES,
    *searching.ROUTES,
    pages.Sessions,
    pushing.push,
]
_ROUTES: list[ControllerRouterHandler] = [
    Router("/api", route_handlers=_API),
    *monitoring.ROUTES,
]


@get("/api/openapi.json", admits=ROLES, sync_to_thread=True)
@cache
def description() -> dict[str, Any]:
    return described(_ROUTES)


def application(supervisor: Supervisor, logins: Logins) -> Litestar:
    services = Services(supervisor, logins, Census(), asyncio.Semaphore(pushing.MOST_AT_ONCE))
    return Litestar(
        [*_ROUTES, description, *pages.pages()],
        state=State({"services": services}),
        request_class=Call,
        guards=[admit],
        exception_handlers={Exception: answer},
        request_max_body_size=_LARGEST_BODY,
        debug=False,  # or the environment could turn these two on
        pdb_on_exception=False,
        logging_config=None,
        openapi_config=None,  # it would bring pages that load from other hosts
    )
