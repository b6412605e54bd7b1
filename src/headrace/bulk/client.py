"""`BulkIngester`, with which a program streams records to a job."""

import os
import ssl
import threading
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from headrace.bulk import records
from headrace.bulk.link import Link, is_local
from headrace.bulk.listener import Listener
from headrace.bulk.messages import DEFAULT_PORT, VERSION, Ask, Begin, End, Status
from headrace.bulk.records import Sendable
from headrace.bulk.token import VARIABLE
from headrace.model import ConfigError, Document, HeadraceError
from headrace.model.errors import keep_secret
from headrace.store.pushed import reason_for
from headrace.store.updates import check_mode


class BulkIngester:
    """Streams records to a `push` job of `headrace serve`.

        with hr.BulkIngester("localhost", 7391, job="products") as ingester:
            ingester.send({"id": "tea", "title": "Green tea", "price": 4.5})

    `token` defaults to `HEADRACE_TOKEN`. `tls` is a context, True for the system's trust, or False;
    by default, only a server on this machine does without. `timeout` is how long the server may
    stay silent. `transaction` is a name, which `commit` or `rollback` ends, or True for one that
    this ingest's end commits. The callbacks run in the response thread. A lost server raises
    `Unavailable`, and wrong usage `ConfigError`.
    """

    def __init__(
        self,
        host: str = "localhost",
        port: int = DEFAULT_PORT,
        *,
        job: str,
        token: str | None = None,
        tls: ssl.SSLContext | bool | None = None,
        timeout: float = 60,
        transaction: str | bool | None = None,
        final_merge: bool = False,
        update_spelling: bool = False,
        on_error: Callable[[Any, str], object] | None = None,
        on_status: Callable[[Status], object] | None = None,
        on_finished: Callable[[Status], object] | None = None,
        on_abort: Callable[[str], object] | None = None,
    ) -> None:
        if not (token := (token or os.environ.get(VARIABLE, "")).strip()):
            raise ConfigError(f"the server needs a token: set {VARIABLE}, or pass token=")
        if not (isinstance(port, int) and 0 < port < 65536 and timeout > 0):
            raise ConfigError("port must be a number from 1 to 65535, and timeout more than 0")
        if transaction == "":
            raise ConfigError("a transaction's name cannot be empty")
        keep_secret(token)
        named = transaction if isinstance(transaction, bool | None) else str(transaction)
        self._begin = Begin(VERSION, job, token, named or False, final_merge, update_spelling)
        self._address, self._timeout = (host, port), timeout
        tls = not is_local(host) if tls is None else tls
        self._tls = ssl.create_default_context() if tls is True else tls or None
        self._callbacks = on_error, on_status, on_finished, on_abort
        self._link: Link | None = None
        self._ended = False

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not self._ended:
            self.end() if kind is None else self.cancel()

    @property
    def status(self) -> Status:
        """The latest from the server."""
        return self._begun("status").listener.status

    def begin(self) -> None:
        """Connect and start the response thread. Once an ingest is over, another may begin."""
        if self._link and not (self._ended or self._link.over):
            raise ConfigError("begin() has been called already; end() that ingest first")
        self._link = Link(
            self._address, self._tls, self._timeout, self._begin, Listener(*self._callbacks)
        )
        self._ended = False

    def send(self, record: Sendable, *, mode: str | None = None, origin: str = "") -> None:
        """Queue a record, waiting while the server is full. A bad one goes to `on_error`.

        `mode` overrides the record's own. `origin`, such as "line 7", begins any reason given.
        """
        link = self._open("send()")
        if not isinstance(record, (dict, Document, Mapping)):
            raise ConfigError(f"send() takes a Document or a dict, not {type(record).__name__}")
        if mode is not None:
            check_mode(mode)
        try:
            raw = records.packed(record, mode, origin)
        except (HeadraceError, TypeError, ValueError, OverflowError, RecursionError) as error:
            link.refuse(record, origin, reason_for(error))
        else:
            link.put(raw)

    def delete(self, id: str | int) -> None:
        self.send({"id": id}, mode="delete")

    def request_status(self) -> None:
        """`on_status` will hear of all that was sent before this."""
        self._open("request_status()").request(Ask())

    def end(self) -> Status:
        """Return once every accepted record is durable and searchable.

        In a named transaction they are durable, and wait for its commit.
        """
        return self._finish("end")

    def commit(self) -> Status:
        """End this ingest and commit its transaction, with all of its earlier ingests."""
        return self._finish("commit")

    def rollback(self) -> Status:
        """End this ingest and discard its transaction, with all of its earlier ingests.

        The state is `cancelled`, or `finished` if there was nothing to discard.
        """
        return self._finish("rollback")

    def cancel(self) -> None:
        """Stop at once. Outside a transaction, what the server has already accepted stays."""
        link = self._begun("cancel()")
        if not self._ended:
            self._ended = True
            link.cancel()

    def _finish(self, action: Literal["end", "commit", "rollback"]) -> Status:
        link = self._open(f"{action}()")
        if action != "end" and not self._begin.transaction:
            raise ConfigError(f'{action}() needs a transaction: pass transaction="NAME"')
        if threading.current_thread() is link.responses:
            raise ConfigError(f"{action}() would wait for the callback that calls it")
        try:
            return link.finish(End(action))
        except BaseException:  # Ctrl-C too
            link.cancel()
            raise
        finally:
            self._ended = True

    def _begun(self, call: str) -> Link:
        if not self._link:
            raise ConfigError(f"{call} needs an ingest; call begin() first")
        return self._link

    def _open(self, call: str) -> Link:
        if self._link and not self._ended:
            return self._link
        self._begun(call)
        raise ConfigError(f"{call} came after the ingest had ended; begin() another")
