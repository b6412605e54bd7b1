"""From one URL, through its redirects, to a document and its links."""

import re
import time
from collections.abc import Callable, Iterator
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

from msgspec import Struct, msgpack
from xxhash import xxh3_128_hexdigest

from headrace.model import Document, Gone, HeadraceError, Skip
from headrace.model.errors import describe
from headrace.sources.web import markup, urls
from headrace.sources.web.bodies import TOO_LARGE, Download, head
from headrace.sources.web.hosts import MOST_REDIRECTS, Hosts, Outside, Redirect, Rejected
from headrace.sources.web.memory import Memo
from headrace.sources.web.parsers import Parsers
from headrace.sources.web.scope import Scope
from headrace.sources.web.transport import Answer

_HTML = ("text/html", "application/xhtml+xml")
_BEGINS_AS_HTML = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body)\b").match
_SNIFFED = 1024
_LARGEST_PAGE = 32 << 20
_STREAMED_ABOVE = 1 << 20
_TICK = 2  # seconds; dates, and the ETags made from them, cannot tell closer edits apart
_DATE_TRUSTED_FOR = 7 * 86400  # a server answers 304 for a file that an older copy has replaced
_CHARSET = re.compile(r"""charset=["']?([\w:.-]+)""").search
_CANONICAL = re.compile(r"""(?i)<([^<>]*)>[^<>]*?;\s*rel=["']?canonical\b""").search


class Disallowed(Gone):
    """robots.txt says so."""


class Visit(Struct, gc=False):
    url: str
    """Where the redirects ended."""
    memo: Memo | None = None
    document: Document | None = None
    """Missing if the page is unchanged, or so large that it is left for a fetch."""
    error: HeadraceError | None = None
    temporary: bool = False
    """One of the redirects was."""
    unchanged: bool = False


class Visitor(Struct):
    hosts: Hosts
    scope: Scope
    setup: str
    agent: str
    parsers: Parsers
    raw: bool
    max_size: int
    robots: bool

    def visit(
        self,
        url: str,
        memo: Memo | None = None,
        recall: Callable[[str], Memo | None] = lambda url: None,
        file: Callable[[], Path] | None = None,
    ) -> Visit:
        """A large document is downloaded only if there is a `file` for it."""
        visit = Visit(url)
        try:
            for _ in range(MOST_REDIRECTS + 1):
                if not self.scope.wants(visit.url):
                    raise Outside(f"it redirects to {visit.url}; set url or within to include that")
                if not self.hosts.allows(visit.url):
                    raise Disallowed(
                        "robots.txt disallows it; if the site is yours, set robots = false"
                    )
                if not (redirect := self._ask(visit, memo, file)):
                    return visit
                visit.url, memo = redirect.url, recall(redirect.url)
                visit.temporary |= redirect.temporary
            raise Rejected("it redirects in a loop")
        except HeadraceError as error:
            visit.error = error
        except Exception as error:  # one page must not end the crawl
            visit.error = HeadraceError(describe(error))
        return visit

    def _ask(
        self, visit: Visit, memo: Memo | None, file: Callable[[], Path] | None
    ) -> Redirect | None:
        read = partial(self._read, visit, memo, file)
        redirect = self.hosts.ask(visit.url, self._conditions(memo), read)
        if redirect or visit.memo:
            return redirect
        return self.hosts.ask(visit.url, {}, read)

    def _conditions(self, memo: Memo | None) -> dict[str, str]:
        if not memo or memo.setup != self.setup:
            return {}
        if not memo.etag and time.time() - memo.read > _DATE_TRUSTED_FOR:
            return {}
        conditions = {"If-None-Match": memo.etag, "If-Modified-Since": memo.modified}
        return {name: value for name, value in conditions.items() if value}

    def _read(
        self, visit: Visit, old: Memo | None, file: Callable[[], Path] | None, answer: Answer
    ) -> None:
        """Fill in the visit, unless the answer is a 304 that cannot be believed."""
        url, headers = visit.url, answer.headers
        wishes, canonical = self._from_headers(url, answer)
        modified = headers.get("last-modified", "")
        if answer.status == 304:
            if old and not (wishes or canonical) and (old.etag or modified in ("", old.modified)):
                visit.memo, visit.unchanged = old, True
            return
        type = headers.get("content-type", "").lower()
        doc = Document(url, url=url, type=type.partition(";")[0].strip())
        memo = Memo(self.setup, "", doc.type, answer.size, read=time.time())
        stamp = _sendable(headers.get("etag", "")), _sendable(modified)
        settled = any(stamp) and _is_settled(modified, headers.get("date", ""))
        if settled and not (wishes or canonical):  # headers can change while the validators stay
            memo.etag, memo.modified = stamp
        whole, chunks = True, answer.chunks()
        if not doc.type:  # a browser would look, too
            chunks = chain([start := head(chunks, _SNIFFED)], chunks)
            doc.type = memo.type = _HTML[0] if _BEGINS_AS_HTML(start) else ""
        if doc.type in _HTML:
            charset = found[1] if (found := _CHARSET(type)) else None
            page = self._page(doc, answer.size or 0, chunks, charset)
            wishes |= page.wishes if self.robots else set()
            canonical, memo.size = canonical or page.canonical, doc.size
            if "nofollow" not in wishes:
                memo.links = list(filter(self.scope.hosts, page.links))
        else:
            doc.content = self._file(answer.size or 0, chunks, file)
            whole = isinstance(doc.content, bytes)
        if whole:
            memo.version = _digest(doc)
        elif settled:
            memo.version = " ".join((*stamp, str(memo.size), doc.type))
        if "noindex" in wishes:
            memo.version = None
        elif whole or doc.content:
            doc.title, doc.version = doc.title or urls.name(url), memo.version
            visit.document = doc
        if canonical and canonical != url and self.scope.wants(canonical):
            memo.canonical = canonical
        visit.memo = memo

    def _from_headers(self, url: str, answer: Answer) -> tuple[set[str], str | None]:
        wishes, canonical = set(), None
        for name, value in answer.fields:
            if name == "x-robots-tag" and self.robots:
                wishes |= markup.wishes(value, self.agent) & {"noindex", "nofollow"}
            elif name == "link" and (link := _CANONICAL(value)):
                canonical = urls.resolve(url, link[1])
        return wishes, None if canonical == url else canonical

    def _page(
        self, doc: Document, size: int, chunks: Iterator[bytes], charset: str | None
    ) -> markup.Page:
        most = min(self.max_size, _LARGEST_PAGE)
        if size > most or len(data := head(chunks, most)) > most:
            raise Skip(TOO_LARGE if most == self.max_size else "a page larger than 32 MiB")
        page = self.parsers.read(data, doc.url, charset)
        if self.raw:
            doc.content = data
        else:
            doc.text, doc.title = page.text, page.title
            doc.fields = page.fields | {"type": doc.type}
        return page

    def _file(
        self, size: int, chunks: Iterator[bytes], file: Callable[[], Path] | None
    ) -> bytes | Download | None:
        start = b"" if size > _STREAMED_ABOVE else head(chunks, _STREAMED_ABOVE)
        if (size := max(size, len(start))) > self.max_size:
            raise Skip(TOO_LARGE)
        if size <= _STREAMED_ABOVE:
            return start
        return Download(file(), chain([start], chunks), self.max_size) if file else None


def _digest(doc: Document) -> str:
    """It leaves out what was not kept of a page, so that a new menu or nonce rewrites nothing."""
    return xxh3_128_hexdigest(
        msgpack.encode((doc.type, doc.title, doc.fields, doc.text, doc.read()))
    )


def _is_settled(modified: str, now: str) -> bool:
    """Whether a further edit would change the validators. The server's own clock says."""
    return not modified or (_seconds(now) or time.time()) - (_seconds(modified) or 0) >= _TICK


@lru_cache(64)
def _seconds(date: str) -> float | None:
    try:
        parts = parsedate_tz(date)
        return parts and mktime_tz(parts)
    except (ValueError, OverflowError):
        return None


def _sendable(validator: str) -> str:
    return validator if validator.isprintable() else ""
