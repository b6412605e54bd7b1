"""Finding a site's sitemaps, and through them its pages."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Literal

from headrace.model import Forbidden, Gone, HeadraceError, Notice
from headrace.sources.web import sitemaps, urls
from headrace.sources.web.hosts import Down, Hosts, Rejected, Unauthorised
from headrace.sources.web.memory import Memory
from headrace.sources.web.scope import Scope, folder

_MOST_SITEMAPS = 50_000

Found = tuple[str, int] | Notice | Down
"""A page and its depth, or trouble."""
Standing = Literal["configured", "declared", "guessed"]


class Discovery:
    def __init__(
        self, hosts: Hosts, scope: Scope, memory: Memory, wanted: bool | Sequence[str]
    ) -> None:
        """`wanted` is the sitemaps to read besides those to start at, or whether to look."""
        self._hosts, self._scope, self._wanted = hosts, scope, wanted
        self._memory = memory
        self._met: set[str] = set()

    def pages(self) -> Iterator[Found]:
        yield from self._walk(self._scope.sitemaps, "configured", 0)
        if not isinstance(self._wanted, bool):
            yield from self._walk(self._wanted, "configured", 1)
        elif self._wanted:
            for origin in dict.fromkeys(map(urls.origin, self._scope.pages)):
                try:
                    yield from self._look_around(origin)
                except Down as down:
                    yield down

    def _look_around(self, origin: str) -> Iterator[Found]:
        root, robots = f"{origin}/", f"{origin}/robots.txt"
        try:
            declared = self._on_our_hosts(root, self._hosts.sitemaps(origin))
            self._memory.note_sitemap(robots, exists=bool(declared))
        except Down:
            raise
        except HeadraceError as error:  # its rules are not obeyed, so the crawl goes on
            declared = []
            if self._memory.knows_sitemap(robots):
                yield Notice(f"cannot read {robots}, which names sitemaps: {error}", problem=True)
        yield from self._walk(declared, "declared", 1)
        # A manual often has one of its own, of which the site's robots.txt knows nothing.
        own = {folder(url) for url in self._scope.pages if url.startswith(root)}
        folders = sorted(own - {root} if declared else own | {root})
        guesses = filter(self._hosts.allows, [f"{each}sitemap.xml" for each in folders])
        yield from self._walk(list(guesses), "guessed", 1)

    def _walk(self, first: Sequence[str], standing: Standing, depth: int) -> Iterator[Found]:
        waiting: deque[tuple[str, Standing]] = deque((url, standing) for url in self._new(first))
        while waiting:
            url, standing = waiting.popleft()
            try:
                if len(self._met) > _MOST_SITEMAPS:
                    waiting.clear()
                    raise HeadraceError(f"there are more than {_MOST_SITEMAPS:,}")
                sitemap = self._hosts.follow(url, lambda answer: sitemaps.parse(answer.chunks()))
                if sitemap is None:
                    raise Rejected("it holds no list of pages")
            except HeadraceError as error:
                yield from self._trouble(url, standing, error)
                continue
            self._memory.note_sitemap(url, exists=True)
            inner = self._new(self._on_our_hosts(url, sitemap.sitemaps))
            waiting += [(each, "declared") for each in inner]
            yield from ((page, depth) for page in self._on_our_hosts(url, sitemap.pages))

    def _trouble(self, url: str, standing: Standing, error: HeadraceError) -> Iterator[Found]:
        message = f"cannot read the sitemap {url}: {error}"
        if isinstance(error, Down):
            yield error
        elif isinstance(error, Unauthorised) and not self._scope.pages:
            yield self._hosts.give_up(urls.origin(url), str(error), forbidden=True)
        elif standing == "configured" or not isinstance(error, Gone | Forbidden | Rejected):
            yield Notice(message, problem=True)
        elif type(error) is not Gone and self._memory.knows_sitemap(url):
            yield Notice(message, problem=True)  # pages may be listed there and nowhere else
        else:
            self._memory.note_sitemap(url, exists=False)
            if standing == "declared":
                yield Notice(message)

    def _new(self, found: Sequence[str]) -> list[str]:
        new = [url for url in dict.fromkeys(found) if url not in self._met]
        self._met.update(new)
        return new

    def _on_our_hosts(self, base: str, links: Sequence[str]) -> list[str]:
        return list(filter(self._scope.hosts, urls.resolve_all(base, filter(str.strip, links))))
