"""The `web` source: the pages of a site, and the documents that they link to."""

import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import turbohtml

from headrace.connections.network import authorization, key_header
from headrace.database import private_folder
from headrace.model import (
    ConfigError,
    Context,
    Document,
    Gone,
    HeadraceError,
    Hint,
    Item,
    Ref,
    Source,
)
from headrace.model.fingerprint import fingerprint
from headrace.sources.web.crawl import Crawl, Limits, Troubled
from headrace.sources.web.discovery import Discovery
from headrace.sources.web.hosts import Hosts
from headrace.sources.web.markup import check_selector
from headrace.sources.web.memory import Memory
from headrace.sources.web.parsers import Parsers
from headrace.sources.web.rechecks import recheck
from headrace.sources.web.robots import product
from headrace.sources.web.scope import Scope, checked
from headrace.sources.web.transport import Transport
from headrace.sources.web.visits import Visitor


class Web(Source):
    """Crawls from `url` or `urls`. docs/sources/web.md explains each setting."""

    version = 2  # raise it with every change to this package that alters what some page yields

    def __init__(
        self,
        url: str | None = None,
        *,
        urls: Sequence[str] = (),
        within: Sequence[str] = (),
        exclude: Sequence[str] = (),
        media: bool = False,
        sitemaps: bool | Sequence[str] = True,
        select: str | None = None,
        raw: bool = False,
        robots: bool = True,
        max_depth: int = 100,
        max_pages: int = 1_000_000,
        max_variants: int = 50_000,
        max_size: int = 256 << 20,
        user: str | None = None,
        password: str | None = None,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        ca: Path | None = None,
        user_agent: str = "Headrace",
        timeout: float = 30,
        rate: float | None = None,
        concurrency: int = 4,
    ) -> None:
        if not (starts := [url, *urls] if url is not None else list(urls)):
            raise ConfigError("'url' is missing")
        _check_numbers(max_pages=max_pages, max_variants=max_variants, max_size=max_size)
        _check_numbers(timeout=timeout, concurrency=concurrency, rate=1 if rate is None else rate)
        if max_depth < 0:
            raise ConfigError("max_depth must not be negative")
        if not (product(user_agent) and user_agent.isascii() and user_agent.isprintable()):
            raise ConfigError('user_agent must begin with a name, as in "AcmeSearch/1.0"')
        if select is not None and raw:
            raise ConfigError("select picks a page's text, so it cannot go with raw")
        if select is not None:
            check_selector(select)
        self._scope = Scope(starts, within, exclude, media)
        self._sitemaps = sitemaps if isinstance(sitemaps, bool) else list(map(checked, sitemaps))
        self._limits = Limits(max_depth, max_pages, max_variants)
        self._credentials = _checked_headers(headers or {}) | authorization(user, password, token)
        self._select, self._raw, self._robots, self._max_size = select, raw, robots, max_size
        self._ca, self._user_agent, self._timeout = ca, user_agent, min(timeout, 86400)
        self.rate, self.concurrency = rate, concurrency
        accepted = {k: v for k, v in self._credentials.items() if k.startswith("Accept")}
        seen_as = user, accepted, product(user_agent)
        self._setup = fingerprint(self.fingerprint(), starts, within, exclude, media, seen_as)
        """All that would void what a 304 vouches for."""
        self._crawl: Crawl | None = None
        self._downloaded: dict[str, Path] = {}
        self._closing = ExitStack()

    def fingerprint(self) -> object:
        """Without the scope: a change to that only adds documents or takes them away."""
        return (
            "web",
            self.version,
            turbohtml.__version__,
            self._select,
            self._raw,
            self._robots,
            self._max_size,
        )

    def open(self, context: Context) -> None:
        self._context, self._crawl = context, None
        self._file = context.folder / "web.db"
        self._downloads = self._file.with_suffix(".downloads")
        agent, scope = product(self._user_agent), self._scope
        transport = Transport(
            scope.own,
            self._credentials,
            self._user_agent,
            self._ca,
            self._timeout,
            self.concurrency,
        )
        rate = min(filter(None, (self.rate, self.host_rate)), default=None)
        hosts = Hosts(transport, scope, agent, rate, self._robots)
        parsers = Parsers(agent, self._select, context.limits, self.concurrency)
        self._closing.callback(parsers.close)
        self._visitor = Visitor(
            hosts, scope, self._setup, agent, parsers, self._raw, self._max_size, self._robots
        )
        if not context.dry_run:
            self._closing.callback(shutil.rmtree, self._downloads, ignore_errors=True)
        self._closing.callback(hosts.close)

    def close(self) -> None:
        self._closing.close()

    def scan(self, checkpoint: None) -> Iterator[Item]:
        visitor = self._visitor
        memory = Memory(self._file, write=not self._context.dry_run)
        discovery = Discovery(visitor.hosts, self._scope, memory, self._sitemaps)
        self._crawl = Crawl(visitor, memory, discovery, self._limits, self.concurrency)
        self._closing.callback(self._crawl.close)
        return self._crawl.run()

    def scan_at(self, hints: Collection[Hint]) -> Iterator[Item]:
        return recheck(self._visitor, self._file, [hint.id for hint in hints], self.concurrency)

    def fetch(self, ref: Ref) -> Document:
        """For a large document, or an unchanged one that some output lacks."""
        if isinstance(ref, Troubled):
            raise ref.kind(ref.reason)

        def file() -> Path:
            self._downloaded[ref.id] = private_folder(self._downloads) / fingerprint(ref.id)
            return self._downloaded[ref.id]

        visit = self._visitor.visit(ref.id, file=file)
        if visit.temporary and visit.url != ref.id:
            raise HeadraceError(f"it now redirects to {visit.url}")
        if visit.error:
            raise visit.error
        if visit.url != ref.id or not visit.document:
            raise Gone
        return visit.document

    def exists(self, ref: Ref) -> bool:
        """A page that a crawl missed may lie behind one that failed, so the site is asked."""
        if (self._crawl and self._crawl.rules_out(ref.id)) or not self._scope.wants(ref.id):
            return False
        visit = self._visitor.visit(ref.id)
        if visit.error:
            return not isinstance(visit.error, Gone)  # the fetch will say what is wrong
        return visit.url == ref.id and visit.memo is not None and visit.memo.version is not None

    def settled(self, id: str, outcome: str) -> None:
        if id in self._downloaded:
            self._downloaded.pop(id).unlink(missing_ok=True)


def _check_numbers(**settings: float) -> None:
    for name, number in settings.items():
        if not number > 0:
            raise ConfigError(f"{name} must be more than 0")


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise ConfigError(f"headers: {name!r} is not the name of a header")
        found |= key_header(name.title(), value)
    return found
