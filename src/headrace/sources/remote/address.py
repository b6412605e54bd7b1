"""URLs as people type them: `?`, `#` and spaces in a path are part of it."""

import re
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from headrace.model import ConfigError
from headrace.model.errors import keep_secret


class Address(Struct, frozen=True):
    host: str
    port: int | None
    user: str | None
    password: str | None
    names: list[str]
    """Those of the path."""
    origin: str
    """The scheme, the host and the port."""


def address(url: str, example: str) -> Address:
    """The example shows the scheme. No message repeats the URL, which may hold a password."""
    scheme = example.partition(":")[0]
    wrong = ConfigError(f"the url must look like {example}")
    if not (match := re.fullmatch(rf"(?is){scheme}://(?:([^/]*)@)?([^/?#@\s]+)(/[^\0]*)?", url)):
        raise wrong
    try:
        server = urlsplit(f"//{match[2]}")
        host, port = server.hostname, server.port
    except ValueError:
        raise wrong from None
    names = unquote(match[3] or "", errors="surrogateescape").split("/")
    if not host or ".." in names:
        raise wrong
    user, _, password = (match[1] or "").partition(":")
    keep_secret(unquote(password))
    return Address(
        host,
        port,
        unquote(user) or None,
        unquote(password) or None,
        [name for name in names if name not in ("", ".")],
        f"{scheme}://{match[2].lower()}",
    )
