"""GET over kept-alive connections.

It uses http.client because httpx takes more time for a request than all the rest of a page's way.
"""

import io
import socket
import ssl
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any, cast
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from headrace.connections.network import authorization, no_answer, reading, retry_after
from headrace.model import HeadraceError
from headrace.sources.web import urls
from headrace.sources.web.bodies import CHUNK, gunzipped

_SLOWEST = 10_000  # bytes a second; a slower answer uses up the time-out


class _Paced(io.RawIOBase):
    """A socket's own time-out would let headers or a body trickle in for ever."""

    def __init__(self, raw: io.RawIOBase, timeout: float) -> None:
        self._raw, self._allowed, self._since = raw, timeout, 0.0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size, now = self._raw.readinto(buffer) or 0, time.monotonic()
        self._since = self._since or now
        self._allowed += size / _SLOWEST
        if now - self._since > self._allowed:
            raise TimeoutError("timed out")
        return size

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_Paced(self.fp.detach(), sock.gettimeout() or 0))


class Answer:
    def __init__(self, response: HTTPResponse, host: str) -> None:
        self._response, self._host = response, host
        self.status = response.status
        self.fields = [(name.lower(), value.strip()) for name, value in response.msg.raw_items()]
        """The headers, some of which may be repeated."""
        self.headers = dict(self.fields)
        self._coding = self.headers.get("content-encoding", "identity").lower()
        self.size = response.length if self._coding == "identity" else None

    def __str__(self) -> str:
        return f"answered {self.status} {self._response.reason[:100]}".strip()

    @property
    def retry_after(self) -> float | None:
        return retry_after(cast(Any, self._response))

    def chunks(self) -> Iterator[bytes]:
        if self._coding in ("gzip", "x-gzip"):
            return gunzipped(self._raw())
        if self._coding in ("br", "compress", "deflate", "zstd"):
            raise HeadraceError(f"it came in the encoding {self._coding}, which was not asked for")
        return self._raw()

    def _raw(self) -> Iterator[bytes]:
        with _translated(self._host):
            while chunk := self._response.read1(CHUNK):
                yield chunk
            if self._response.length:
                raise ConnectionError("the answer was cut short")
        self._response.close()


class _Line:
    """A connection to one origin, perhaps through a proxy."""

    def __init__(self, origin: str, connection: HTTPConnection, headers: Mapping[str, str]) -> None:
        self.origin, self.connection, self.headers = origin, connection, headers
        connection.response_class = _Response
        self.prefix = ""
        """A proxy for plain HTTP is told the whole URL."""

    def get(self, url: str, headers: Mapping[str, str]) -> HTTPResponse:
        reused = self.connection.sock is not None
        try:
            path = self.prefix + urls.target(url)
            self.connection.request("GET", path, headers={**self.headers, **headers})
            return self.connection.getresponse()
        except (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
            self.connection.close()
            if not reused:
                raise
        return self.get(url, headers)  # the server had closed it while it lay idle


class Transport:
    """Threads share it. The credentials, which are headers, go only to the `own` origins."""

    def __init__(
        self,
        own: Collection[str],
        credentials: Mapping[str, str],
        user_agent: str,
        ca: Path | None,
        timeout: float,
        concurrency: int,
    ) -> None:
        self._own, self._credentials, self._ca, self._timeout = own, credentials, ca, timeout
        self._headers = {"User-Agent": user_agent, "Accept": "*/*", "Accept-Encoding": "gzip"}
        self._slots = threading.Semaphore(concurrency)
        self._concurrency, self._lock = concurrency, threading.Lock()
        self._idle: list[_Line] = []
        self._busy: set[_Line] = set()

    @contextmanager
    def get(self, url: str, headers: Mapping[str, str]) -> Iterator[Answer]:
        """Trouble with the connection is `Retry`, or `Unavailable` if it is about trust."""
        origin = urls.origin(url)
        host = origin.partition("//")[2]
        with self._slots:
            line, reusable = self._borrow(origin), False
            try:
                with _translated(host):
                    response = line.get(url, headers)
                with response:
                    yield Answer(response, host)
                    reusable = response.isclosed() or _drained(response)
            finally:
                if not reusable:
                    line.connection.close()
                self._give_back(line)

    def close(self) -> None:
        with self._lock:
            self._concurrency = 0
            while self._idle:
                self._idle.pop().connection.close()
            for line in self._busy:  # which wakes the thread that waits on it
                with suppress(OSError, AttributeError):
                    line.connection.sock.shutdown(socket.SHUT_RDWR)

    def _borrow(self, origin: str) -> _Line:
        with self._lock:
            for position in reversed(range(len(self._idle))):
                if self._idle[position].origin == origin:
                    line = self._idle.pop(position)
                    break
            else:
                line = self._new_line(origin)
            self._busy.add(line)
        return line

    def _give_back(self, line: _Line) -> None:
        with self._lock:
            self._busy.remove(line)
            self._idle.append(line)
            if len(self._idle) > self._concurrency:
                self._idle.pop(0).connection.close()

    def _new_line(self, origin: str) -> _Line:
        site = urlsplit(origin)
        headers = self._headers | dict(self._credentials if origin in self._own else {})
        proxy, login = _proxy_for(site)
        if site.scheme == "http":
            connection = HTTPConnection(proxy or site.netloc, timeout=self._timeout)
            line = _Line(origin, connection, headers | login)
            line.prefix = origin if proxy else ""
            return line
        connection = HTTPSConnection(proxy or site.netloc, timeout=self._timeout, context=self._tls)
        if proxy:
            connection.set_tunnel(site.netloc, headers=login)
        return _Line(origin, connection, headers)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self._ca:
            with reading("ca", self._ca, "certificates"):
                context.load_verify_locations(self._ca)
        return context


def _proxy_for(site: SplitResult) -> tuple[str | None, dict[str, str]]:
    """The host and port that the environment names, and the header that signs in there."""
    named = getproxies().get(site.scheme)
    if not named or proxy_bypass(site.netloc):
        return None, {}
    proxy = urlsplit(named if "//" in named else f"//{named}")
    login = {}
    if proxy.username:
        basic = authorization(unquote(proxy.username), unquote(proxy.password or ""))
        login["Proxy-Authorization"] = basic["Authorization"]
    return proxy.netloc.rpartition("@")[2], login


def _drained(response: HTTPResponse) -> bool:
    """Reading a short body that nobody wants costs less than a new connection."""
    if response.length is None or response.length > CHUNK // 16:
        return False
    with suppress(OSError, HTTPException):
        response.read()
        return True
    return False


@contextmanager
def _translated(host: str) -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException, UnicodeError) as error:
        raise no_answer(host, error) from error
