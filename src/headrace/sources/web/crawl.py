"""One listing of a site, breadth first.

Threads ask for the pages, but their answers are taken in the order of the queue. So what a limit
lets in does not depend on which answer came first.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from msgspec import Struct

from headrace.model import Forbidden, Gone, HeadraceError, Item, Notice, Ref, Skip, Unlisted
from headrace.sources.web import urls
from headrace.sources.web.discovery import Discovery
from headrace.sources.web.hosts import Down, Rejected, Unauthorised
from headrace.sources.web.memory import Memo, Memory, Stop
from headrace.sources.web.scope import is_trap
from headrace.sources.web.visits import Disallowed, Visit, Visitor

_TOO_DEEP = "it, and perhaps others, lie deeper than max_depth"
_LONGEST_ABSENCE = 7 * 86400  # after which a temporary redirect counts as permanent
_MOST_RECENT = 20_000
_AHEAD = 8  # visits under way or waiting to be taken, for each thread


class Limits(Struct, frozen=True):
    max_depth: int
    max_pages: int
    max_variants: int


class Troubled(Ref, kw_only=True):
    """A page that the crawl could not have. Its fetch only passes on why."""

    kind: type[HeadraceError]
    reason: str


class Crawl:
    def __init__(
        self, visitor: Visitor, memory: Memory, discovery: Discovery, limits: Limits, threads: int
    ) -> None:
        self._visitor, self._memory, self._discovery = visitor, memory, discovery
        self._scope, self._limits, self._threads = visitor.scope, limits, threads
        self._pool = ThreadPoolExecutor(threads, "headrace-web")
        self._whole = True
        """No page or sitemap that might lead to others has failed."""
        self._taken = self._indexed = 0
        self._recent: set[str] = set()  # spares the queue on disk most of the repeated links
        self._down: set[str] = set()
        self._away: deque[tuple[str, int]] = deque()
        """Known pages that redirect for now, as to one that says "back soon", with their depths."""
        self._left_out: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._memory.close()

    def rules_out(self, url: str) -> bool:
        """Whether the crawl proves that a page which it did not list is not to be."""
        return self._whole or self._memory.is_concluded(url)

    def run(self) -> Iterator[Item]:
        yield from self._start()
        for found in self._discovery.pages():
            if isinstance(found, tuple):
                self._follow(*found)
            elif isinstance(found, Down):
                yield from self._give_up(found)
            else:
                self._whole &= not found.problem
                yield found
        yield from self._drain()
        yield from self._behind_redirects()
        if not self._whole:  # any page of an earlier sync may lie behind the failure
            self._memory.add_unreached()
            yield from self._drain()
        if self._taken > self._limits.max_pages:
            self._whole = False
            yield Unlisted("", f"it has more than {self._limits.max_pages:,} URLs; raise max_pages")
        yield from self._copies()
        if self._whole:
            self._memory.forget_unreached()
        for reason, count in self._left_out.items():
            many = f" and {count - 1:,} more" if count > 1 else ""
            yield Notice(f"left out {self._examples[reason]}{many}: {reason}")
        if self._whole and self._indexed < 2 and self._limits.max_depth:
            yield Notice("no links led to further pages; to follow more of them, set within")

    def _start(self) -> Iterator[Item]:
        """Trouble with a start page is the whole job's, and may be with the whole host."""
        starts = [url for url in self._scope.pages if self._memory.claim(url)]
        stops = (Stop(url, 0, self._memory.recall(url)) for url in starts)
        self._taken = len(starts)
        refused, admitting = [], set()
        for stop, visit in self._visits(lambda count: list(islice(stops, count))):
            if isinstance(visit.error, Unauthorised):
                refused.append((stop, visit))
            else:
                admitting.add(urls.origin(visit.url))
                yield from self._conclude_start(stop, visit)
        for stop, visit in refused:
            if (origin := urls.origin(visit.url)) in admitting:
                yield from self._conclude_start(stop, visit)
            else:  # asking on might get the account locked
                down = self._visitor.hosts.give_up(origin, str(visit.error), forbidden=True)
                yield from self._give_up(down)

    def _conclude_start(self, stop: Stop, visit: Visit) -> Iterator[Item]:
        if visit.error and not isinstance(visit.error, Down | Skip):
            self._whole = False
            yield Notice(f"cannot start at {stop.url}: {visit.error}", problem=True)
        yield from self._conclude(stop, visit)

    def _drain(self) -> Iterator[Item]:
        for stop, visit in self._visits(self._take):
            yield from self._conclude(stop, visit)

    def _behind_redirects(self) -> Iterator[Item]:
        """Pages that only such a page led to stay. A rebuild would lack them, which is said."""
        hubs = []
        while self._away:
            (url, depth), before = self._away.popleft(), self._indexed
            self._follow_links(self._memory.recall(url) or Memo(""), depth)
            yield from self._drain()
            if self._indexed > before:
                hubs.append(url)
        if hubs:
            kept = "the pages that only it led to stay for a week, or until you exclude it"
            yield Notice(f"{hubs[0]} redirects for now; {kept}", problem=True)

    def _visits(self, take: Callable[[int], list[Stop]]) -> Iterator[tuple[Stop, Visit]]:
        under_way: deque[tuple[Stop, Future[Visit]]] = deque()
        visit, recall = self._visitor.visit, self._memory.recall
        while True:
            if len(under_way) <= (_AHEAD - 1) * self._threads:
                for stop in take(self._threads):
                    under_way.append((stop, self._pool.submit(visit, stop.url, stop.memo, recall)))
            if not under_way:
                return
            stop, future = under_way.popleft()
            yield stop, future.result()

    def _take(self, count: int) -> list[Stop]:
        while self._taken <= self._limits.max_pages and (stops := self._memory.take(count)):
            stops = list(filter(self._is_no_variant_too_many, stops))
            room = self._limits.max_pages - self._taken
            self._taken += len(stops)
            if stops:
                return stops[:room]
        return []

    def _is_no_variant_too_many(self, stop: Stop) -> bool:
        path, _, query = stop.url.partition("?")
        if query and self._memory.count_variant(path) > self._limits.max_variants:
            self._leave_out(stop.url, "its path has more queries than max_variants")
            return False
        return True

    def _conclude(self, stop: Stop, visit: Visit) -> Iterator[Item]:
        if visit.error and not isinstance(visit.error, Gone):
            yield from self._fail(stop, visit.error)
            return
        if isinstance(visit.error, Disallowed):
            self._leave_out(visit.url, str(visit.error))
        if visit.error or visit.url != stop.url:
            self._memory.conclude(stop.url)
            if stop.memo and not (visit.temporary and self._await_return(stop, stop.memo)):
                self._memory.forget(stop.url)
        if (memo := visit.memo) and (visit.url == stop.url or self._memory.claim(visit.url)):
            if memo.away or not visit.unchanged:
                memo.away = 0
                self._memory.remember(visit.url, stop.depth, memo)
            self._follow_links(memo, stop.depth)
            indexed = memo.version is not None
            self._memory.conclude(visit.url, memo.version, memo.canonical if indexed else None)
            self._indexed += indexed
            if indexed and not memo.canonical:
                yield visit.document or _ref(visit.url, memo.version, memo)

    def _await_return(self, stop: Stop, memo: Memo) -> bool:
        if not memo.away:
            memo.away = time.time()
            self._memory.remember(stop.url, stop.depth, memo)
        if waiting := time.time() - memo.away < _LONGEST_ABSENCE:
            self._away.append((stop.url, stop.depth))
        return waiting

    def _fail(self, stop: Stop, error: HeadraceError) -> Iterator[Item]:
        url, reason = stop.url, str(error)
        if isinstance(error, Down):
            yield from self._give_up(error)
        elif isinstance(error, Skip):
            yield Troubled(url, reason, url=url, kind=Skip, reason=reason)
        elif isinstance(error, Forbidden | Rejected) and not stop.memo:  # a link that never worked
            self._leave_out(url, reason)
        else:
            self._whole = False
            self._memory.conclude(url, stop.memo.version if stop.memo else None)
            yield Troubled(url, url=url, kind=type(error), reason=reason)

    def _give_up(self, down: Down) -> Iterator[Unlisted]:
        self._whole = False
        if down.origin not in self._down:
            self._down.add(down.origin)
            yield Unlisted(f"{down.origin}/", str(down), down.forbidden)

    def _follow_links(self, memo: Memo, depth: int) -> None:
        if memo.canonical:
            self._follow(memo.canonical, depth)
        for link in memo.links:
            if link not in self._recent:
                self._follow(link, depth + 1)

    def _follow(self, url: str, depth: int) -> None:
        if len(self._recent) > _MOST_RECENT:
            self._recent.clear()
        if depth <= self._limits.max_depth:
            self._recent.add(url)
        if not self._scope.wants(url):
            return
        if is_trap(url):
            self._leave_out(url[:200], "its address is too long, or repeats itself")
        elif depth <= self._limits.max_depth:
            self._memory.add(url, depth)
        elif depth > 1 and not (_TOO_DEEP in self._left_out or self._memory.has_queued(url)):
            self._leave_out(url, _TOO_DEEP)

    def _leave_out(self, url: str, reason: str) -> None:
        self._left_out[reason] += 1
        self._examples.setdefault(reason, url)

    def _copies(self) -> Iterator[Ref]:
        """A page yields to its canonical only if that is listed.

        Some sites name their home page as the canonical of all, so there the content must agree.
        """
        for url, version, canonical, original in self._memory.copies():
            elsewhere = url.partition("?")[0] != canonical
            if original is None or (
                original != version and elsewhere and self._scope.is_home(canonical)
            ):
                yield _ref(url, version, Memo(""))


def _ref(url: str, version: str | None, memo: Memo) -> Ref:
    return Ref(url, version or None, memo.size, memo.type, url=url)
