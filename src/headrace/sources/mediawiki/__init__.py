"""The pages of a MediaWiki site, kept in step through its recent changes."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import convert, to_builtins

from headrace.model import (
    Checkpoint,
    ConfigError,
    Context,
    Deletion,
    Document,
    Forbidden,
    Gone,
    Item,
    Ref,
    Retry,
    Source,
)
from headrace.sources.mediawiki import feed
from headrace.sources.mediawiki.api import TITLES_AT_ONCE, Api
from headrace.sources.mediawiki.pages import Page, pages
from headrace.sources.mediawiki.site import Site

_HTML = "text/html"
_HTML_HEAD = '<!DOCTYPE html><meta charset="utf-8">'
_BARE = {"disableeditsection": 1, "disabletoc": 1, "disablelimitreport": 1}
_LONGEST_LOOKBACK = 365 * 86400
_REMEMBERED = 20_000  # more than the engine lets wait for a fetch


class MediaWiki(Source):
    """A page's id is its title. Redirects are no documents.

    render: take pages as readers see them, with templates filled in, rather than as wikitext.
    lookback: the seconds of recent changes that are read again, for entries that came late.
    """

    def __init__(
        self,
        url: str,
        *,
        user: str | None = None,
        password: str | None = None,
        namespaces: Sequence[str | int] = (),
        render: bool = True,
        lookback: float = 900,
        ca: Path | None = None,
        timeout: float = 60,
    ) -> None:
        if not 1 <= lookback <= _LONGEST_LOOKBACK:
            raise ConfigError("lookback is in seconds, from 1 to those of a year")
        self._api = Api(url, user, password, ca, timeout)
        self._user, self._wanted = user, namespaces
        self._render, self._lookback = render, lookback
        # The API renders one page for each request.
        self.concurrency, self.batch = (4, None) if render else (1, TITLES_AT_ONCE)

    def fingerprint(self) -> object:
        return "mediawiki", self._api.url, self._user, self._render  # cursors cover namespaces

    def open(self, context: Context) -> None:
        self._listed = OrderedDict[str, Page]()
        try:
            self._api.log_in()
            self._site = Site(self._api, self._wanted)
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        self._api.close()

    def scan(self, checkpoint: None) -> Iterator[Item]:
        for namespace in self._site.namespaces:
            listed = pages(self._api, generator="allpages", gapnamespace=namespace, gaplimit="max")
            yield from (self._ref(page) for page in listed if page.exists)

    def cursor(self) -> Any:
        return to_builtins(feed.position(self._api, self._site.digest))

    def changes(self, cursor: Any) -> Iterator[Item]:
        then = convert(cursor, feed.Position)
        now = feed.position(self._api, self._site.digest, then.settled if self._render else None)
        asked, told = set[str](), set[str]()
        for titles in feed.titles(self._api, then, now, self._lookback):
            titles = [title for title in dict.fromkeys(titles) if title not in asked]
            asked.update(titles)
            for page in self._affected(titles):
                if page.namespace in self._site.namespaces and page.title not in told:
                    told.add(page.title)
                    yield self._ref(page) if page.exists else Deletion(page.title)
        yield Checkpoint(to_builtins(now))

    def fetch(self, ref: Ref) -> Document:
        found = self._rendered(ref) if self._render else self.fetch_many([ref])[0]
        if isinstance(found, Exception):
            raise found
        return found

    def fetch_many(self, refs: Sequence[Ref]) -> Sequence[Document | Exception]:
        titles = [ref.id for ref in refs[:TITLES_AT_ONCE]]
        found = self._look_up(titles, text=True)
        return [self._wikitext(found[title]) if title in found else Gone() for title in titles]

    def _affected(self, titles: list[str]) -> Iterator[Page]:
        """These pages as they are now, and those that show one of them as a template."""
        for start in range(0, len(titles), TITLES_AT_ONCE):
            some = "|".join(titles[start : start + TITLES_AT_ONCE])
            yield from pages(self._api, titles=some)
            if self._render:
                yield from pages(self._api, titles=some, generator="transcludedin", gtilimit="max")

    def _look_up(self, titles: list[str], *, text: bool = False) -> dict[str, Page]:
        found = pages(self._api, text=text, titles="|".join(titles))
        return {p.title: p for p in found if p.exists and p.namespace in self._site.namespaces}

    def _ref(self, page: Page) -> Ref:
        self._listed[page.title] = page  # which spares its fetch a second request
        if len(self._listed) > _REMEMBERED:
            self._listed.popitem(last=False)
        type, url = _HTML if self._render else "text/plain", self._site.url_of(page.title)
        return Ref(page.title, self._version(page) or None, None, type, page.modified, url)

    def _version(self, page: Page) -> str:
        """A rendered page also changes with its templates, which moves only `touched`."""
        moment = page.touched if self._render else page.modified
        return f"{page.revision} {moment:%Y%m%d%H%M%S} {self._site.addresses}" if moment else ""

    def _wikitext(self, page: Page) -> Document | Exception:
        if page.text is None:
            return Forbidden("the wiki does not show its text")
        return self._document(page).replace(text=page.text, type="text/plain")

    def _rendered(self, ref: Ref) -> Document:
        page = self._listed.get(ref.id) or self._look_up([ref.id]).get(ref.id)
        if page is None:
            raise Gone
        parsed = self._api.call("parse", page=ref.id, prop="text|revid|categories", **_BARE)[
            "parse"
        ]
        if parsed["revid"] != page.revision:
            if self._listed.pop(ref.id, None):
                return self._rendered(ref)
            raise Retry("it was edited while it was read")
        doc = self._document(page)
        doc.type, doc.content = _HTML, (_HTML_HEAD + parsed["text"]).encode()
        shown = [each for each in parsed["categories"] if not each.get("hidden")]
        doc.fields["categories"] = [str(each["category"]).replace("_", " ") for each in shown]
        return doc

    def _document(self, page: Page) -> Document:
        fields = {"namespace": self._site.namespaces[page.namespace], "modified": page.modified}
        url, version = self._site.url_of(page.title), self._version(page)
        return Document(page.title, title=page.title, url=url, fields=fields, version=version)
