"""A connection that carries messages. One thread may send while another receives."""

import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from headrace.bulk.frames import Garbled, M, Unframer, frame

STALL_SECONDS = 10
_BUFFER = 1 << 20
_POLL_SECONDS = 0.25
T = TypeVar("T")


class Channel(Generic[M]):
    """OpenSSL takes one call at a time, so the socket never blocks and each call holds a lock."""

    def __init__(self, connection: socket.socket, unframer: Unframer[M]) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for buffer in (socket.SO_RCVBUF, socket.SO_SNDBUF):  # or they would hide a full queue
            connection.setsockopt(socket.SOL_SOCKET, buffer, _BUFFER)
        self.unframer = unframer
        self.heard = time.monotonic()
        """When bytes last arrived."""
        self._socket, self._lock = connection, threading.Lock()
        self._stalled = 0.0

    def send(self, message: object, patience: float = float("inf")) -> None:
        """Raises `TimeoutError` if the other side takes nothing for that many seconds."""
        rest = memoryview(frame(message))
        while rest:
            piece = rest[:_BUFFER]
            sent = self._attempt(lambda: self._socket.send(piece), select.POLLOUT, patience)  # noqa: B023
            if sent is None:
                raise TimeoutError("the other side has stopped reading")
            rest = rest[sent:]

    def receive(self, seconds: float) -> M | None:
        """The next message, or None if it is not complete in time."""
        deadline = time.monotonic() + seconds
        while (message := self.unframer.take()) is None:
            if (left := deadline - time.monotonic()) <= 0:
                return None
            data = self._attempt(lambda: self._socket.recv(_BUFFER), select.POLLIN, left)
            if data == b"":
                raise ConnectionError("closed by the other side")
            if data:
                self.unframer.feed(data)
                self.heard, self._stalled = time.monotonic(), 0
            elif self.unframer.in_frame:
                self._stalled += left
                if self._stalled > STALL_SECONDS:
                    raise Garbled(f"the rest of a frame did not come within {STALL_SECONDS} s")
        return message

    def linger(self, seconds: float) -> None:
        """Closing with bytes unread resets the connection, which could lose our last message."""
        deadline = time.monotonic() + seconds
        with suppress(OSError):
            while (left := deadline - time.monotonic()) > 0:
                if not self._attempt(lambda: self._socket.recv(_BUFFER), select.POLLIN, left):
                    return

    def close(self) -> None:
        with self._lock:
            self._socket.close()

    def _attempt(self, call: Callable[[], T], event: int, seconds: float) -> T | None:
        deadline = time.monotonic() + seconds
        while True:
            with self._lock:
                with suppress(BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                    return call()
                poll = select.poll()
                poll.register(self._socket, event)
            if (left := deadline - time.monotonic()) <= 0:
                return None
            poll.poll(min(left, _POLL_SECONDS) * 1000)  # briefly, to notice `close`
