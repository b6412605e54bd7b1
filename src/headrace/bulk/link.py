"""The client's side of one ingest: a thread that writes, and one that reads the responses."""

import socket
import ssl
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from ipaddress import ip_address

from msgspec import Raw

from headrace.bulk import records
from headrace.bulk.channel import Channel
from headrace.bulk.frames import Garbled, Unframer
from headrace.bulk.listener import Listener
from headrace.bulk.messages import (
    Abort,
    Ask,
    Begin,
    End,
    Finished,
    Ready,
    Records,
    Rejected,
    Response,
    Status,
)
from headrace.bulk.records import Sendable
from headrace.model import ConfigError, HeadraceError, Unavailable
from headrace.model.errors import describe

_BATCH_BYTES = 1 << 20
_BATCH_RECORDS = 2000
_MOST_REFUSALS = 1000
_LINGER_SECONDS = 0.05  # the longest that a record waits for others to share its frame
_CANCEL_SECONDS = 2


class Link:
    def __init__(
        self,
        address: tuple[str, int],
        tls: ssl.SSLContext | None,
        timeout: float,
        begin: Begin,
        listener: Listener,
    ) -> None:
        self.listener, self.over = listener, False
        self._server, self._timeout = "{}:{}".format(*address), timeout
        self._channel = _connect(address, tls, timeout, begin)
        self._changed = threading.Condition()
        self._outbox: deque[Records | Ask | End] = deque()
        self._batch: list[Raw] = []
        self._size = 0
        self._refusals: deque[tuple[Sendable, str, str]] = deque()
        self._ending = self._cancelled = False
        self._commits_on = {"commit", "end"} if begin.transaction is True else {"commit"}
        self._commit_sent = False
        self._error: HeadraceError | None = None
        self.responses = threading.Thread(target=self._read, daemon=True)
        self.responses.start()
        threading.Thread(target=self._write, daemon=True).start()

    def put(self, record: Raw) -> None:
        with self._changed:
            self._wait_for_room()
            self._batch.append(record)
            self._size += len(record)
            if self._size >= _BATCH_BYTES or len(self._batch) == _BATCH_RECORDS:
                self._flush()

    def refuse(self, record: Sendable, origin: str, reason: str) -> None:
        """For a record that cannot be sent. The response thread reports it."""
        with self._changed:
            self._wait_for_room()
            self._refusals.append((record, origin, reason))

    def request(self, message: Ask | End) -> None:
        with self._changed:
            self._wait_for_room()
            self._flush()
            self._outbox.append(message)
            self._ending = isinstance(message, End)

    def finish(self, end: End) -> Status:
        self.request(end)
        self.responses.join()
        if self._error:
            raise self._error
        self.listener.check_heard()
        return self.listener.status

    def cancel(self) -> None:
        """A full server reads nothing, so it may learn of this only from the closed connection."""
        with self._changed:
            self._batch.clear()
            self._outbox = deque([] if self._ending else [End("cancel")])
            self._ending = self._cancelled = True
            self._error = self._error or Unavailable("the ingest was cancelled")
            self._changed.notify_all()
        if threading.current_thread() is not self.responses:
            self.responses.join(_CANCEL_SECONDS)
            self._channel.close()

    def _wait_for_room(self) -> None:
        while not (self.over or self._ending):
            full = len(self._outbox) > 1 or len(self._refusals) > _MOST_REFUSALS
            if not full or threading.current_thread() is self.responses:  # it makes the room
                return
            self._changed.wait()
        raise self._error or ConfigError("the ingest has ended; begin() another")

    def _flush(self) -> None:
        if self._batch:
            self._outbox.append(Records(self._batch))
            self._batch, self._size = [], 0
        self._changed.notify_all()

    def _write(self) -> None:
        with suppress(OSError):  # the response thread learns more of the cause
            while not self.over:
                with self._changed:
                    if not self._changed.wait_for(lambda: self._outbox, _LINGER_SECONDS):
                        self._flush()
                        continue
                    message = self._outbox.popleft()
                    self._commit_sent = type(message) is End and message.action in self._commits_on
                    self._changed.notify_all()
                self._channel.send(message)

    def _read(self) -> None:
        try:
            last = self._follow()
        except Exception as error:  # whatever it is, `end` must not pass it for success
            last = Abort(f"lost the connection to {self._server}: {describe(error)}{self._fate()}")
        self._channel.close()
        with self._changed:
            if isinstance(last, Abort) and not self._cancelled:
                self._error = _error_for(last)
            self.over = True
            self._changed.notify_all()
        self._report_refusals()
        if isinstance(last, Finished):
            self.listener.finished(last.status)
        elif not self._cancelled:
            self.listener.aborted(last.reason)

    def _fate(self) -> str:
        """What has become of a commit that got no answer."""
        if not self._commit_sent:
            return ""
        if self.listener.status.state == "finishing":
            return "; the transaction is committed, and the server will deliver it"
        return "; the transaction may have been committed, whole; sending it again does no harm"

    def _follow(self) -> Finished | Abort:
        while True:
            self._report_refusals()
            match self._channel.receive(_LINGER_SECONDS):
                case None if time.monotonic() - self._channel.heard > self._timeout:
                    raise TimeoutError(f"no word from it for {self._timeout:g} s")
                case Status() as status:
                    self._report_refusals()
                    self.listener.update(status)
                case Rejected(raw, reason):
                    self.listener.error(*records.unpacked(raw), reason, sent=True)
                case (Finished() | Abort()) as last:
                    return last

    def _report_refusals(self) -> None:
        while self._refusals:
            self.listener.error(*self._refusals.popleft(), sent=False)
            with self._changed:
                self._changed.notify_all()


def is_local(host: str) -> bool:
    """Whether what is sent there stays on this machine."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _connect(
    address: tuple[str, int], tls: ssl.SSLContext | None, timeout: float, begin: Begin
) -> Channel[Response]:
    try:
        with ExitStack() as on_error:
            connection = on_error.enter_context(socket.create_connection(address, timeout))
            if tls:
                connection = tls.wrap_socket(connection, server_hostname=address[0])
            channel = Channel[Response](connection, Unframer(Response))
            on_error.callback(channel.close)
            channel.send(begin, timeout)
            answer = channel.receive(timeout)
            if isinstance(answer, Abort):
                raise _error_for(answer)
            if not isinstance(answer, Ready):
                raise TimeoutError(f"no answer within {timeout:g} s")
            on_error.pop_all()
            return channel
    except (OSError, UnicodeError, Garbled) as error:
        question = f"is `headrace serve` there, {'with' if tls else 'without'} TLS?"
        if getattr(error, "reason", None) == "WRONG_VERSION_NUMBER":
            question += " To do without, use headrace:// and --plaintext, or tls=False"
        raise Unavailable(
            "cannot begin an ingest at {}:{}: ".format(*address) + f"{describe(error)}; {question}"
        ) from error


def _error_for(abort: Abort) -> HeadraceError:
    return (ConfigError if abort.usage else Unavailable)(abort.reason)
