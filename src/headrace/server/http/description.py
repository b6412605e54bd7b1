"""The API's OpenAPI description, from its routes' types and docstrings."""

from collections.abc import Sequence
from typing import Any

from litestar import Litestar
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme
from litestar.types import ControllerRouterHandler
from msgspec import json

from headrace import __version__
from headrace.server.http.call import Call
from headrace.server.http.errors import Problem

_PROBLEM = {"application/json": {"schema": json.schema(Problem)["$defs"]["Problem"]}}
_RECORD = {
    "description": "One on each line. Keys without a meaning of their own are fields.",
    "type": "object",
    "required": ["id"],
    "properties": {"id": {"type": ["string", "integer"]}},
    "examples": [{"id": "tea", "title": "Green tea", "price": 4.5, "access": ["public"]}],
}


def described(routes: Sequence[ControllerRouterHandler]) -> dict[str, Any]:
    config = OpenAPIConfig(
        "Headrace",
        __version__,
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
        use_handler_docstrings=True,
        operation_id_creator=lambda route, *_: route.handler_name,
    )
    app = Litestar(routes, request_class=Call, openapi_config=config, logging_config=None)
    description: dict[str, Any] = app.openapi_schema.to_schema()
    for path in description["paths"].values():
        for operation in path.values():
            operation["responses"].pop("400", None)  # in Litestar's own shape
            operation["responses"]["default"] = {"description": "An error.", "content": _PROBLEM}
    push = description["paths"]["/api/jobs/{job}/records"]["post"]
    push["requestBody"] = {"content": {"application/x-ndjson": {"schema": _RECORD}}}
    push["responses"]["422"] = push["responses"]["200"] | {"description": "Some were rejected."}
    return description
