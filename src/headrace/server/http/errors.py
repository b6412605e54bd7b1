"""Whatever goes wrong, the answer is one line of JSON."""

import logging
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from msgspec import Struct

from headrace.model import ConfigError, HeadraceError, Unavailable
from headrace.model.errors import describe
from headrace.server.supervisor import UnknownJob

_STATUSES = {UnknownJob: 404, ConfigError: 400, Unavailable: 503, HeadraceError: 400}
_IN_PLACE_OF_STOCK = {
    "Not Found": "there is nothing at this address; /api/openapi.json lists the routes",
    "Method Not Allowed": "this address takes another method; see /api/openapi.json",
    "Request Entity Too Large": "the request's body is too large; send less at a time",
}


class Problem(Struct):
    error: str
    """One line, with the cause and where possible the fix."""


def refusal(status: int, message: str, **headers: str) -> HTTPException:
    return HTTPException(status_code=status, detail=message, headers=headers)


def answer(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    headers = None
    if isinstance(error, HTTPException) and error.status_code < 500:
        status, message, headers = error.status_code, _complaint(error), error.headers
    elif isinstance(error, HeadraceError):
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        message = str(error)
    else:
        status, message = 500, "the server failed; its log has the cause"
        route = request.scope.get("path_template")
        logging.getLogger("headrace").error("%s failed: %s", route, describe(error))
    return Response(Problem(describe(HeadraceError(message))), status_code=status, headers=headers)


def _complaint(error: HTTPException) -> str:
    if isinstance(error, ValidationException) and isinstance(error.extra, list):
        return "; ".join(map(_flaw, error.extra))
    return _IN_PLACE_OF_STOCK.get(error.detail, error.detail)


def _flaw(flaw: dict[str, str]) -> str:
    if flaw["message"] == "'data'":  # which is how Litestar says that there is no body
        return "this needs a JSON body; see /api/openapi.json"
    return f"{flaw.get('key', 'the body')}: {flaw['message']}"
