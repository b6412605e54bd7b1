"""One connection that all threads share, made again when it breaks."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from headrace.model import Retry, Unavailable

_LONGEST_OUTAGE = 30


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class Link(Generic[C]):
    """`connect` and the connection raise `ConnectionError` when the server is out of reach."""

    def __init__(self, connect: Callable[[], C]) -> None:
        self._connect, self._lock = connect, threading.Lock()
        self._failure: Exception | None = None
        """Why there is no connection. It is set once trying again is of no use."""
        self._lost = 0.0
        try:
            self._connection: C | None = connect()
        except ConnectionError as error:
            raise Unavailable(str(error)) from error

    @contextmanager
    def connected(self) -> Iterator[C]:
        connection = self._current()
        try:
            yield connection
        except ConnectionError as error:
            with self._lock:
                if self._connection is connection:
                    self._connection, self._lost = None, time.monotonic()
                    connection.close()
            raise Retry(str(error)) from error

    def close(self) -> None:
        with self._lock:
            self._failure = Unavailable("the source is closed")
            if self._connection:
                self._connection.close()
                self._connection = None

    def _current(self) -> C:
        with self._lock:
            if self._failure:
                raise Unavailable(str(self._failure))
            try:
                self._connection = self._connection or self._connect()
            except Unavailable as error:  # repeating a refused login would lock the account
                self._failure = error
                raise
            except ConnectionError as error:
                if time.monotonic() - self._lost > _LONGEST_OUTAGE:
                    self._failure = error
                raise Retry(str(error)) from error
            return self._connection
