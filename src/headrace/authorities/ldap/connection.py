"""Searching a directory. An answer is whole, or else it is an error."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import ceil
from typing import Any, Literal

from ldap3 import DEREF_NEVER, NONE, Connection, Server, Tls
from ldap3.core.exceptions import LDAPCommunicationError, LDAPException
from ldap3.utils.conv import escape_filter_chars

from headrace.connections.endpoint import Endpoint
from headrace.model import Unavailable

_PAGE = 500  # what OpenLDAP allows by default; Active Directory allows 1,000
_PAGED_RESULTS = "1.2.840.113556.1.4.319"
_ADVICE = {
    "invalidCredentials": "correct user and password",
    "inappropriateAuthentication": "set user and password",
    "operationsError": "it may want user and password",
    "strongerAuthRequired": "it wants TLS",
    "confidentialityRequired": "it wants TLS",
    "noSuchObject": "correct base, or give a user who may read it",
    "invalidDNSyntax": "write user and base as distinguished names",
    "referral": "referrals are not followed, so correct base or url",
    "sizeLimitExceeded": "raise the server's limit for this user",
}


class Entry:
    def __init__(self, dn: str, values: dict[str, list[bytes]]) -> None:
        self.dn, self._values = dn, values

    def raw(self, *attributes: str) -> list[bytes]:
        return [value for name in attributes for value in self._values.get(name.lower(), ())]

    def texts(self, *attributes: str) -> list[str]:
        return [value.decode(errors="surrogateescape") for value in self.raw(*attributes)]


class Searcher:
    def __init__(self, connection: Connection, server: str) -> None:
        self._connection, self.server = connection, server
        self.passes_references = False
        """Parts of the tree that other servers hold are known not to matter."""

    def read(self, dn: str, attributes: Sequence[str]) -> Entry:
        for found in self._page(dn, "(objectClass=*)", "BASE", attributes):
            return self._entry(found)
        raise Unavailable(f"{self.server} does not show '{dn}'; give a user who may read it")

    def search(self, base: str, filter: str, attributes: Sequence[str]) -> Iterator[Entry]:
        cookie = None
        while cookie != b"":
            page = self._page(
                base, filter, "SUBTREE", attributes, paged_size=_PAGE, paged_cookie=cookie
            )
            control = self._connection.result.get("controls", {}).get(_PAGED_RESULTS)
            cookie = control["value"]["cookie"] if control else b""
            yield from map(self._entry, page)

    def _page(
        self,
        base: str,
        filter: str,
        scope: Literal["BASE", "SUBTREE"],
        attributes: Sequence[str],
        **paging: Any,
    ) -> list[Any]:
        connection = self._connection
        connection.search(base, filter, scope, DEREF_NEVER, list(attributes), **paging)
        _check(connection, f"{self.server} refused a search of '{base}'")
        answers = connection.response or []
        entries = [answer for answer in answers if answer["type"] == "searchResEntry"]
        if len(entries) < len(answers) and not self.passes_references:
            raise Unavailable(
                f"{self.server} refers part of '{base}' to another server, which is not asked; "
                "set base and group_base to parts that it holds itself"
            )
        return entries

    def _entry(self, found: Any) -> Entry:
        """Active Directory gives a long attribute in pieces, such as `member;range=0-1499`."""
        values = defaultdict[str, list[bytes]](list)
        pieces = list(found["raw_attributes"].items())
        for description, piece in pieces:
            name, _, span = description.lower().partition(";range=")
            values[name] += piece or ()
            if span and not span.endswith("*"):
                rest = f"{name};range={int(span.partition('-')[2]) + 1}-*"
                more = self._page(found["dn"], "(objectClass=*)", "BASE", [rest])
                if not (more and more[0]["raw_attributes"]):
                    raise Unavailable(f"{self.server} gave only part of the attribute {name}")
                pieces += more[0]["raw_attributes"].items()
        return Entry(found["dn"], values)


def escaped(text: str) -> str:
    """The text as a value in a filter."""
    return escape_filter_chars(text)


@contextmanager
def connect(endpoint: Endpoint, user: str | None, password: str | None) -> Iterator[Searcher]:
    seconds = ceil(endpoint.timeout)  # the library takes only whole ones
    tls = _VerifiedTls(endpoint) if endpoint.tls or endpoint.starttls else None
    host = f"[{endpoint.host}]" if ":" in endpoint.host else endpoint.host
    connection = Connection(
        Server(host, endpoint.port, endpoint.tls, get_info=NONE, tls=tls, connect_timeout=seconds),
        user,
        password and password.encode(),  # type: ignore[arg-type]  # text would be normalised
        auto_referrals=False,  # it would hand the password to whichever server is named
        auto_range=False,  # it takes a missing piece for the end
        auto_escape=False,
        check_names=False,
        return_empty_attributes=False,
        read_only=True,
        receive_timeout=seconds,
    )
    try:
        connection.open()
        if endpoint.starttls:
            _start_tls(connection, endpoint)
        if user:
            connection.bind()
            _check(connection, f"{endpoint} refused the login of '{user}'")
        yield Searcher(connection, str(endpoint))
    except (LDAPException, OSError) as error:
        raise endpoint.trouble((tls and tls.error) or error) from error
    finally:
        with suppress(LDAPException, OSError):
            connection.unbind()
        if connection.socket:
            connection.socket.close()


def _start_tls(connection: Connection, endpoint: Endpoint) -> None:
    try:
        started = connection.start_tls(read_server_info=False)
    except LDAPException as error:
        if isinstance(error, LDAPCommunicationError) or not connection.result["result"]:
            raise
        started = False
    if not started:
        raise endpoint.lacks_starttls()


def _check(connection: Connection, what: str) -> None:
    if connection.result["result"]:
        reason = connection.result["description"]
        advice = _ADVICE.get(reason) or connection.result["message"]
        raise Unavailable(f"{what} ({reason}); {advice}".removesuffix("; "))


class _VerifiedTls(Tls):
    """Leaves the checks to OpenSSL. The library's own check of names is out of date."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self._context, self._host = endpoint.context, endpoint.host
        self.error: OSError | None = None
        """The library rewraps errors beyond recognition."""

    def wrap_socket(self, connection: Connection, do_handshake: bool = False) -> None:
        try:
            connection.socket = self._context.wrap_socket(
                connection.socket, server_hostname=self._host
            )
        except OSError as error:
            self.error = error
            raise
