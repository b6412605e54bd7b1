"""A login to an SMB server, on which many threads have requests under way at once."""

import socket
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from smbprotocol import connection, exceptions, session, tree
from smbprotocol.header import NtStatus

from headrace.model import Forbidden, Gone, HeadraceError, Unavailable

_CREDITS = 512
_STATUSES = {value: name for name, value in vars(NtStatus).items() if name.startswith("STATUS_")}
_STATUSES |= {0xC000006E: "STATUS_ACCOUNT_RESTRICTION", 0xC0000234: "STATUS_ACCOUNT_LOCKED_OUT"}
_GONE = {
    NtStatus.STATUS_OBJECT_NAME_NOT_FOUND,
    NtStatus.STATUS_OBJECT_PATH_NOT_FOUND,
    NtStatus.STATUS_NO_SUCH_FILE,
    NtStatus.STATUS_DELETE_PENDING,
    NtStatus.STATUS_FILE_IS_A_DIRECTORY,
    NtStatus.STATUS_NOT_A_DIRECTORY,
    NtStatus.STATUS_STOPPED_ON_SYMLINK,
}
_FILE_LOCK_CONFLICT, _NETWORK_SESSION_EXPIRED = 0xC0000054, 0xC000035C
_ENDED = {
    NtStatus.STATUS_NETWORK_NAME_DELETED,
    NtStatus.STATUS_USER_SESSION_DELETED,
    _NETWORK_SESSION_EXPIRED,
}


class Refusal(HeadraceError):
    """A status that has no meaning of its own to the engine."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the server says {_name(status)}")
        self.status = status


class _Connection(connection.Connection):  # type: ignore[misc]
    """The library's own calls would wait for ever, and follow links."""

    timeout: float

    def receive(self, request: Any, wait: bool = True, **_: object) -> Any:
        while True:
            granted = self.sequence_window["high"]
            try:
                return super().receive(request, wait, self.timeout, resolve_symlinks=False)
            except exceptions.SMBException as error:
                # On a slow line, an answer may queue for long behind others that do arrive.
                if type(error) is not exceptions.SMBException or "timeout" not in str(error):
                    raise
                if self.sequence_window["high"] == granted:
                    raise TimeoutError(f"no answer in {self.timeout:g} s") from None


class Session:
    def __init__(
        self, host: str, port: int, user: str | None, password: str | None, timeout: float
    ) -> None:
        self.host, self._timeout, self._sending = host, timeout, threading.Lock()
        self._connection = link = _Connection(uuid.uuid4(), host, port)
        link.timeout = timeout
        with self._translated():
            link.connect(timeout=timeout)
            # Or each request would wait for the one before it to be acknowledged.
            link.transport._sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._log_in(user, password)
            link.echo(self._session.session_id, credit_request=_CREDITS)
        self._credits = self._free_credits()
        large = min(link.max_read_size, 1 << 20, max(1, self._credits // 8) << 16)
        self.largest_read: int = large if link.supports_multi_credit else 1 << 16

    def close(self) -> None:
        if self._connection.transport:
            self._connection.disconnect(close=False)

    def enter(self, share: str) -> int:
        """The number by which requests name the share."""
        with self._translated():
            entered = tree.TreeConnect(self._session, rf"\\{self.host}\{share}")
            try:
                entered.connect()
            except exceptions.BadNetworkName:
                raise Unavailable(f"{self.host} has no share '{share}'") from None
        entered.is_dfs_share = False  # paths are then within the share, and links are refused
        return int(entered.tree_connect_id)

    def send(self, share: int, messages: Sequence[Any], credits: int = 0) -> list[Any]:
        """Several messages are a chain, in which each acts on the file of the one before."""
        with self._translated(), self._sending:
            deadline = time.monotonic() + self._timeout
            while self._free_credits() < (credits or len(messages)):  # answers bring them back
                if time.monotonic() > deadline or not self._connection.transport.connected:
                    raise ConnectionError(f"lost the connection to {self.host}")
                time.sleep(0.001)
            id = self._session.session_id
            return list(self._connection.send_compound(messages, id, share, related=True))

    def receive(self, request: Any) -> bytes:
        with self._translated():
            return bytes(self._connection.receive(request)["data"].get_value())

    def _log_in(self, user: str | None, password: str | None) -> None:
        link = self._connection
        self._session = session.Session(link, user, password, bool(link.supports_encryption))
        try:
            self._session.connect()
        except exceptions.SMBException as error:
            if not link.transport.connected:
                raise
            self.close()
            if isinstance(error, exceptions.SMBResponseException):
                why = _name(error.status)
            else:
                why = "it offers only a guest's" if password else "no password, or Kerberos ticket"
            raise Unavailable(
                f"{self.host} refused the login ({why}); check the user and the password"
            ) from error

    def _free_credits(self) -> int:
        window = self._connection.sequence_window
        return int(window["high"] - window["low"])

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except exceptions.SMBResponseException as error:
            raise self._meaning(error.status) from None
        except (exceptions.SMBException, OSError, ValueError, RuntimeError) as error:
            self.close()
            raise ConnectionError(
                f"cannot reach {self.host}: {error.__cause__ or error}"
            ) from error

    def _meaning(self, status: int) -> Exception:
        if status in _GONE:
            return Gone()
        if status == NtStatus.STATUS_ACCESS_DENIED:
            return Forbidden("permission denied")
        if status in (NtStatus.STATUS_SHARING_VIOLATION, _FILE_LOCK_CONFLICT):
            return HeadraceError("another program has it locked")
        if status in _ENDED:
            return ConnectionError(f"{self.host} ended the session")
        return Refusal(status)


def _name(status: int) -> str:
    name: str = _STATUSES.get(status, f"status {status:#x}")
    return name.removeprefix("STATUS_").replace("_", " ").lower()
