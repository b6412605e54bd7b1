"""The HTTP API and the console's pages. Only this module can be imported without the extra."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from headrace.bulk.token import Tokens
from headrace.model.extras import need_extra
from headrace.server.supervisor import Supervisor


class Site(NamedTuple):
    url: str
    login_link: str
    """It works once, and not for long, so a log or a browser's history may keep it."""


@contextmanager
def serving(
    supervisor: Supervisor,
    listener: socket.socket,
    tokens: Tokens,
    *,
    tls: ssl.SSLContext | None = None,
    public_url: str | None = None,
) -> Iterator[Site]:
    """Answer requests, in other threads, while the block lasts.

    `public_url` is the address by which people reach the server, if not by `listener`'s own.
    """
    need_extra("serve", "the HTTP API", "litestar", "uvicorn", "httptools", "prometheus_client")
    from headrace.server.http.app import application
    from headrace.server.http.gate import Gate, own_url
    from headrace.server.http.logins import Logins
    from headrace.server.http.transport import running

    logins = Logins(tokens)
    url = own_url(listener, tls is not None, public_url)
    with running(Gate(application(supervisor, logins), url), listener, tls):
        yield Site(url, f"{url}#login={logins.invite()}")
