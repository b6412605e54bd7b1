"""The console's files, and its way to sign in. The files hold no data, and so need no token."""

from mimetypes import MimeTypes
from pathlib import Path

from litestar import Controller, Response, delete, get, post, route
from litestar.handlers import HTTPRouteHandler

from headrace.server.http.call import Call
from headrace.server.http.logins import Session

_FOLDER = Path(__file__).parents[1] / "console"


class Sessions(Controller):
    path = "/session"

    @post(admits=["invited"])
    async def sign_in(self, request: Call) -> Session:
        """Trade the admin token, or the login link's code, for a token that lasts a week."""
        return request.services.logins.begin(request.token)

    @delete()
    async def sign_out(self, request: Call) -> None:
        """End the session whose token this request bears."""
        request.services.logins.end(request.token)

    @route(http_method="OPTIONS", status_code=204, include_in_schema=False)
    async def methods(self) -> Response[None]:
        """Litestar's own answer would name only the first."""
        return Response(None, headers={"Allow": "DELETE, OPTIONS, POST"})


def pages() -> list[HTTPRouteHandler]:
    """A route for each file, so that no address is ever turned into a path."""
    return [_page(file) for file in _FOLDER.rglob("*") if file.is_file()]


def _page(file: Path) -> HTTPRouteHandler:
    name = file.relative_to(_FOLDER).as_posix()
    type = MimeTypes().guess_type(name)[0] or "application/octet-stream"

    @get("/" + name.removesuffix("index.html"), open=True, include_in_schema=False)
    async def page() -> Response[bytes]:
        return Response(file.read_bytes(), media_type=type)

    return page
