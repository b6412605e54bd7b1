"""The address of a server whose protocol has TLS from the start or after STARTTLS."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from headrace.connections.network import no_answer, reading
from headrace.model import ConfigError, HeadraceError, Unavailable

if TYPE_CHECKING:
    import ssl

_PORTS = {"imap": 143, "imaps": 993, "ldap": 389, "ldaps": 636}


class Endpoint:
    """`ca` is trusted besides the usual authorities."""

    def __init__(
        self, protocol: str, url: str, *, starttls: bool, ca: Path | None, timeout: float
    ) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in (protocol, f"{protocol}s") and parts.port != 0
        except ValueError:
            valid = False
        if not (valid and parts.hostname and url.isprintable()) or parts.query or parts.fragment:
            raise ConfigError(f'url must be an address such as "{protocol}s://example.com"')
        if "@" in parts.netloc:
            raise ConfigError("url must hold no login; use user and password")
        if not timeout > 0:
            raise ConfigError("timeout must be more than 0")
        self.host, self.port = parts.hostname, parts.port or _PORTS[parts.scheme]
        self.path = unquote(parts.path).strip("/")
        self.tls = parts.scheme != protocol
        self.starttls = starttls and not self.tls
        self.timeout = timeout
        self._protocol, self._name, self._ca = protocol, parts.netloc, ca

    def __str__(self) -> str:
        return self._name

    @cached_property
    def context(self) -> "ssl.SSLContext":
        import ssl

        context = ssl.create_default_context()
        if self._ca:
            with reading("ca", self._ca, "certificates"):
                context.load_verify_locations(self._ca)
        return context

    def trouble(self, error: Exception) -> HeadraceError:
        """`Retry`, or `Unavailable` if it is about trust."""
        if "WRONG_VERSION_NUMBER" in str(error):
            return Unavailable(f"{self} does not speak TLS at once; try {self._protocol}:// in url")
        return no_answer(self._name, error)

    def lacks_starttls(self) -> Unavailable:
        return Unavailable(
            f"{self} offers no STARTTLS; use {self._protocol}s:// in url, "
            "or set starttls = false to send everything unencrypted"
        )
