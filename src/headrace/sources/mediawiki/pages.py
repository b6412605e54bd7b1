"""Pages as they are now."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from headrace.sources.mediawiki.api import Answer, Api, time_of


class Page(Struct, gc=False):
    title: str
    namespace: int
    exists: bool
    """A redirect does not count."""
    revision: int | None = None
    modified: datetime | None = None
    touched: datetime | None = None
    """When its rendering last changed. None if that was this second, so another may follow."""
    text: str | None = None


def pages(api: Api, *, text: bool = False, **which: object) -> Iterator[Page]:
    """An answer may spread what it says of a page over several parts."""
    wanted = "ids|timestamp|content" if text else "ids|timestamp"
    batch: dict[str, Answer] = {}
    for answer in api.query(prop="info|revisions", rvprop=wanted, rvslots="main", **which):
        for page in answer.get("query", {}).get("pages", ()):
            batch.setdefault(page["title"], {"seen": time_of(answer)}).update(page)
        if answer.get("batchcomplete"):
            yield from (_page(page) for page in batch.values() if "ns" in page)
            batch = {}


def _page(found: Answer) -> Page:
    exists = not (found.get("missing") or found.get("redirect"))
    page = Page(found["title"], found["ns"], exists)
    for revision in found.get("revisions", ()):
        page.revision = revision["revid"]
        page.modified = datetime.fromisoformat(revision["timestamp"])
        page.text = revision.get("slots", {}).get("main", {}).get("content")
        if (touched := datetime.fromisoformat(found["touched"])) < found["seen"]:
            page.touched = touched
    return page
