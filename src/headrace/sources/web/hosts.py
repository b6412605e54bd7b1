"""Asking politely: each host's pace, its robots.txt, and what its failures mean."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec import Struct

from headrace.connections.network import kind_of
from headrace.model import Forbidden, Gone, HeadraceError, Retry, Unavailable
from headrace.sources.web import robots, urls
from headrace.sources.web.bodies import head
from headrace.sources.web.robots import Robots
from headrace.sources.web.scope import Scope
from headrace.sources.web.transport import Answer, Transport

T = TypeVar("T")

MOST_REDIRECTS = 10
_USUAL_RATE = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PAUSES = (0.25, 1)  # before the second attempt and the third
_LONGEST_PAUSE = 60
_MOST_FAILURES = 10  # in a row
_OVERLOADED = (429, 502, 503, 504)


class Down(HeadraceError):
    """Nothing more is asked of this origin in this sync."""

    def __init__(self, origin: str, reason: str, forbidden: bool = False) -> None:
        super().__init__(reason)
        self.origin, self.forbidden = origin, forbidden


class Unauthorised(Forbidden):
    """A 401."""


class Rejected(HeadraceError):
    """A 4xx that says neither that the page is gone nor that it is forbidden."""


class Outside(Gone):
    """It lies outside the crawl, or redirects there."""


class Redirect(Struct):
    url: str
    temporary: bool


class Host:
    def __init__(self, origin: str, rate: float | None) -> None:
        local = urlsplit(origin).hostname in _LOOPBACK
        self.gap = 1 / rate if rate else 0 if local else 1 / _USUAL_RATE
        self.next_turn = 0.0
        self.failures = 0
        self.down: str | None = None
        self.robots: Robots | None = None
        self.lock, self.robots_lock = threading.Lock(), threading.Lock()


class Hosts:
    def __init__(
        self, transport: Transport, scope: Scope, agent: str, rate: float | None, obey: bool
    ) -> None:
        self._transport, self._scope = transport, scope
        self._agent, self._rate, self._obey = agent, rate, obey
        self._hosts: dict[str, Host] = {}
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()
        self._transport.close()

    def give_up(self, origin: str, reason: str, *, forbidden: bool = False) -> Down:
        host = self._host(origin)
        host.down = host.down or reason
        return Down(origin, host.down, forbidden)

    def allows(self, url: str) -> bool:
        return self.rules(urls.origin(url)).allows(urls.target(url))

    def rules(self, origin: str) -> Robots:
        host = self._host(origin)
        if host.robots is None:
            with host.robots_lock:
                if host.robots is None:
                    found = self._read_robots(origin) if self._obey else Robots()
                    if not self._rate:
                        host.gap = max(host.gap, min(found.delay, _LONGEST_PAUSE))
                    host.robots = found
        return host.robots

    def sitemaps(self, origin: str) -> list[str]:
        """Those that robots.txt names, even if its rules are not obeyed."""
        return (self.rules(origin) if self._obey else self._robots_file(origin)).sitemaps

    def follow(self, url: str, read: Callable[[Answer], T]) -> T:
        """Ask for a file that is no page, through redirects to any configured host."""
        for _ in range(MOST_REDIRECTS + 1):
            found = self.ask(url, {}, read)
            if not isinstance(found, Redirect):
                return found
            if not self._scope.hosts(url := found.url):
                raise Outside(f"it redirects to {url}, on a host that url and within do not name")
        raise Rejected("it redirects in a loop")

    def ask(
        self, url: str, headers: Mapping[str, str], read: Callable[[Answer], T]
    ) -> T | Redirect:
        """What `read` makes of a successful answer. Trouble that may pass gets three attempts."""
        origin = urls.origin(url)
        host, pauses = self._host(origin), list(_PAUSES)
        while True:
            self._await_turn(host, origin)
            status = None
            try:
                with self._transport.get(url, headers) as answer:
                    status = answer.status
                    if status not in _OVERLOADED:
                        host.failures = 0
                    return _redirect(url, answer) or read(_successful(answer, bool(headers)))
            except Unavailable as error:
                raise self.give_up(origin, str(error)) from error
            except Retry as error:
                if (error.after or 0) > _LONGEST_PAUSE:
                    wait = f"{error}, and asked for a pause of {error.after:.0f} seconds"
                    raise self.give_up(origin, wait) from error
                if not pauses:
                    host.failures += status is None or status in _OVERLOADED
                    if host.failures >= _MOST_FAILURES:
                        raise self.give_up(origin, str(error)) from error
                    raise HeadraceError(str(error)) from error
                pause = max(pauses.pop(0), error.after or 0)
                if status == 429 or error.after:  # that is meant for all requests
                    with host.lock:
                        host.next_turn = max(host.next_turn, time.monotonic() + pause)
                self._closed.wait(pause)

    def _host(self, origin: str) -> Host:
        return self._hosts.get(origin) or self._hosts.setdefault(origin, Host(origin, self._rate))

    def _await_turn(self, host: Host, origin: str) -> None:
        while not (host.down or self._closed.is_set()):
            with host.lock:
                now = time.monotonic()
                if (wait := host.next_turn - now) <= 0:
                    host.next_turn = now + host.gap
                    return
            self._closed.wait(wait)
        raise Down(origin, host.down or "the sync has ended")

    def _read_robots(self, origin: str) -> Robots:
        """A file that cannot be had allows nothing."""
        try:
            return self._robots_file(origin)
        except HeadraceError as error:
            raise self.give_up(origin, f"robots.txt: {error}") from error

    def _robots_file(self, origin: str) -> Robots:
        """One that is missing or refused allows all."""

        def read(answer: Answer) -> Robots:
            return robots.parse(head(answer.chunks(), robots.LARGEST), self._agent)

        try:
            return self.follow(f"{origin}/robots.txt", read)
        except Outside:
            raise
        except (Gone, Forbidden, Rejected):
            return Robots()


def _redirect(url: str, answer: Answer) -> Redirect | None:
    if answer.status not in (301, 302, 303, 307, 308):
        return None
    location = answer.headers.get("location", "").encode("latin-1").decode(errors="surrogateescape")
    if not (location and (target := urls.resolve(url, location))):
        raise Rejected(f"it {answer}, but named no web address")
    return Redirect(target, temporary=answer.status not in (301, 308))


def _successful(answer: Answer, conditional: bool) -> Answer:
    status = answer.status
    if status in (200, 203) or (status == 304 and conditional):
        return answer
    message = f"it {answer}"
    if status in (204, 404, 410):
        raise Gone(message)
    if status == 401:
        raise Unauthorised(f"{message}: the credentials are wrong or missing")
    if status in (403, 451):
        raise Forbidden(message)
    if isinstance(error := kind_of(status, message, answer.retry_after), Retry):
        raise error
    raise (Rejected if 400 <= status < 500 and status != 407 else HeadraceError)(message)
