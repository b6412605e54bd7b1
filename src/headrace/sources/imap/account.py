"""One connection to a mail account, which only ever reads."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Lock
from typing import Any

from headrace.connections.endpoint import Endpoint
from headrace.model import Forbidden, HeadraceError, Retry, Unavailable
from headrace.sources.imap.folders import Folder

SEARCH_PAGE = 50_000  # the answer is a single line, and imaplib takes a megabyte


class Refusal(HeadraceError):
    """The server said no to one command, or its answer made no sense."""


class Unopened(Refusal):
    """It said no to a whole folder. None is open then, and the connection is still sound."""


class HungUp(Retry):
    """The connection ended in mid-command. Dovecot does that when it cannot read a message."""


class Account:
    """Connects on first use, and again after the connection is lost."""

    def __init__(self, endpoint: Endpoint, user: str, secret: str, *, oauth: bool) -> None:
        self._endpoint, self._user, self._secret, self._oauth = endpoint, user, secret, oauth
        self._client: Any = None
        self._turn = Lock()
        self._examined: tuple[str, int] | None = None

    def folders(self) -> list[Folder]:
        with self._talking() as client:
            return [
                Folder(name, (separator or b"").decode(), {f.decode().lower() for f in flags})
                for flags, separator, name in client.list_folders()
            ]

    def messages(self, folder: str) -> tuple[int, Sequence[int]]:
        """The folder's UIDVALIDITY, and the UIDs in ascending order."""
        with self._talking() as client:
            validity, count = self._examine(client, folder)
            uids = array("L")
            # An expunge moves messages to lower positions, so going down passes over none.
            for top in range(count, 0, -SEARCH_PAGE):
                span = f"{max(1, top - SEARCH_PAGE + 1)}:{'*' if top == count else top}"
                page = sorted(set(client.search([span, "UNDELETED"])), reverse=True)
                uids.extend([uid for uid in page if not uids or uid < uids[-1]])
            return validity, uids[::-1]

    def fetch(
        self, folder: str, validity: int, uids: Sequence[int], *items: str
    ) -> dict[int, dict[bytes, Any]]:
        """The items of those messages that still exist."""
        with self._talking() as client:
            if (
                self._examined != (folder, validity)
                and self._examine(client, folder)[0] != validity
            ):
                return {}
            return dict(client.fetch(uids, items))

    def connect(self) -> None:
        with self._talking():
            pass

    def close(self) -> None:
        client, self._client, self._examined = self._client, None, None
        if client:
            with suppress(OSError):
                client.shutdown()

    def _examine(self, client: Any, folder: str) -> tuple[int, int]:
        self._examined = None
        try:
            status = client.select_folder(folder, readonly=True)
        except Exception as error:
            if isinstance(meaning := self._meaning(error), Refusal):
                raise Unopened(str(meaning)) from error
            raise
        if b"UIDVALIDITY" not in status:
            raise Refusal("the folder has no UIDVALIDITY, so its messages cannot be told apart")
        self._examined = folder, status[b"UIDVALIDITY"]
        return status[b"UIDVALIDITY"], status[b"EXISTS"]

    @contextmanager
    def _talking(self) -> Iterator[Any]:
        """A connection has one folder open at a time, so threads take turns."""
        with self._turn:
            if self._client is None:
                try:
                    self._log_in()
                except Exception as error:
                    self.close()
                    raise self._meaning(error, logging_in=True) from error
            try:
                yield self._client
            except Unopened:
                raise
            except Exception as error:
                self.close()  # its state is in doubt, and may still show what was since expunged
                raise self._meaning(error) from error

    def _log_in(self) -> None:
        from imapclient import IMAPClient  # type: ignore[import-untyped]

        endpoint = self._endpoint
        context = endpoint.context if endpoint.tls or endpoint.starttls else None
        client = self._client = IMAPClient(
            endpoint.host,
            endpoint.port,
            ssl=endpoint.tls,
            ssl_context=context,
            timeout=endpoint.timeout,
        )
        client.normalise_times = False  # it would give local times without their zone
        if endpoint.starttls:
            if not client.has_capability("STARTTLS"):
                raise endpoint.lacks_starttls()
            client.starttls(context)
        if self._oauth:
            client.oauth2_login(self._user, self._secret)
        elif client.has_capability("AUTH=PLAIN"):  # unlike LOGIN, it takes more than ASCII
            client.plain_login(self._user, self._secret)
        else:
            client.login(self._user, self._secret)

    def _meaning(self, error: Exception, *, logging_in: bool = False) -> HeadraceError:
        """By the response codes of RFC 5530."""
        from imapclient import exceptions

        denied = isinstance(error, exceptions.LoginError)
        cause = error.__context__ if denied else error
        if isinstance(cause, OSError | exceptions.IMAPClientAbortError):
            trouble = self._endpoint.trouble(error)
            return (
                trouble if logging_in or isinstance(cause, TimeoutError) else HungUp(str(trouble))
            )
        if isinstance(error, HeadraceError):
            return error
        words = str(error).removeprefix("b'").removesuffix("'")
        message = f"{self._endpoint} answered: {words}"
        if any(code in words for code in ("[UNAVAILABLE]", "[INUSE]", "[LIMIT]")):
            return Retry(message)
        if denied:
            return Unavailable(
                f"{self._endpoint} refused the login of '{self._user}' ({words}); "
                f"correct user and {'token' if self._oauth else 'password'}"
            )
        if logging_in:
            return Unavailable(f"{message}; check that url names an IMAP server")
        return Forbidden(message) if "[NOPERM]" in words else Refusal(message)
