"""The console's files, and its way to sign in. The files hold no data, and so need no token."""

from mimetypes import MimeTypes
from pathlib import Path

from litestar import Response, delete, get, post
from litestar.handlers import HTTPRouteHandler

from headrace.server.http.call import Call
from headrace.server.http.logins import Session

_FOLDER = Path(__file__).parents[1] / "console"


@post("/session", admits=["invited"])
async def sign_in(request: Call) -> Session:
    """Trade the admin token, or the login link's code, for a token that lasts a week."""
    return request.services.logins.begin(request.token)


@delete("/session")
async def sign_out(request: Call) -> None:
    """End the session whose token this request bears."""
    request.services.logins.end(request.token)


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


ROUTES = [sign_in, sign_out]
