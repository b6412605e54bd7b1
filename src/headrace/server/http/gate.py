"""What every request passes first, and what every answer carries."""

import socket
from ipaddress import ip_address
from urllib.parse import urlsplit

from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Scope, Send
from msgspec import json

from headrace.model import ConfigError
from headrace.server.http.errors import Problem

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; manifest-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Gate:
    """Keeps out other sites' pages, whether they ask directly or through a name of their own."""

    def __init__(self, app: ASGIApp, url: str) -> None:
        parts = urlsplit(url)
        self._app, self._names = app, {"localhost", parts.hostname}
        place = parts.netloc.lower().removesuffix(_DEFAULT_PORTS[parts.scheme])
        self._origin = f"{parts.scheme}://{place}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers, app = dict(scope["headers"]), self._app
        host, origin = (headers.get(n, b"").decode("latin-1").lower() for n in (b"host", b"origin"))
        if refusal := self._refusal(host, origin):
            body = json.encode(Problem(refusal))
            app = ASGIResponse(body=body, status_code=403, media_type="application/json")
        # It is decoded only once it is split, since a job's name may hold a slash.
        scope["path"] = scope["raw_path"].decode("latin-1")
        await app(scope, receive, send_guarded)

    def _refusal(self, host: str, origin: str) -> str | None:
        if not self._answers_to(host):
            return (
                f"this server does not answer to the name {host[:300]!r}; "
                "if it should, start it with --public-url"
            )
        if origin and origin not in (self._origin, f"http://{host}", f"https://{host}"):
            return (
                f"pages from {origin[:300]!r} may not use this server; "
                "if that is its own address, start it with --public-url"
            )
        return None

    def _answers_to(self, host: str) -> bool:
        """Any numeric address will do: only a name can be pointed here by a stranger."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ip_address(name))
        except ValueError:
            return False


def own_url(listener: socket.socket, secure: bool, public_url: str | None) -> str:
    """The console's address, which ends with a slash."""
    if public_url is not None:
        return _checked(public_url).rstrip("/") + "/"
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http{'s' * secure}://{f'[{host}]' if ':' in host else host}:{port}/"


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        plain = url.isascii() and not ("@" in parts.netloc or parts.query or parts.fragment)
        if plain and parts.scheme in _DEFAULT_PORTS and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ConfigError("--public-url takes an address such as https://search.example.com")
